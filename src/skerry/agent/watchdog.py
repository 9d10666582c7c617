"""The parent process of one agent's command, which outlives the run for as long as it takes to clear up.

It reads one line of JSON with the command, its time limit and its confinement. It ends every process that the command
started when the command ends, the time is up, or its input closes, and then prints the exit status. When its input
closes, as it does however the run ends, it removes the scratch folder. The command's output goes to its standard error.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from skerry.agent.access import Access, Rules
from skerry.agent.confinement import Launcher, Layer
from skerry.evaluators.sandbox import libc, scratch
from skerry.evaluators.sandbox.process_tree import ProcessTree

_TICK_SECONDS, _GRACE_SECONDS = 0.02, 1


def main(folder: str) -> None:
    """Run one command in the folder, and remove the folder afterwards."""
    libc.adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        if order := sys.stdin.readline():
            os.write(1, f"{json.dumps(_run(folder, *json.loads(order)))}\n".encode())
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # This marks the end of the output.
            sys.stdin.read()
    finally:
        with suppress(FileNotFoundError):
            scratch.remove(folder)


def _run(folder: str, command: str, seconds: float, layer: str | None, paths: dict[str, int]) -> int | None:
    """Return the command's exit status, or None if it had to be ended."""
    rules = Rules({Path(path): Access(access) for path, access in paths.items()})
    launcher = Launcher(Path(folder), Layer(layer) if layer else None, rules)
    leader = launcher.start(command)
    tree, deadline = ProcessTree(leader.pid, spawns_are_reported=False), time.monotonic() + seconds
    try:
        while tree.exit_code is None and time.monotonic() < deadline:
            if select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
                break
            tree.reap()
        return tree.exit_code
    finally:
        _end(tree)
        launcher.finish()


def _end(tree: ProcessTree) -> None:
    """SIGTERM comes first, so that an agent can flush its output and stop a container."""
    try:
        for member in tree.members():
            with suppress(psutil.Error):
                member.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while tree.reap() and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
    finally:
        tree.kill(own_namespace=False)
