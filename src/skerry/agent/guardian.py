"""The parent process of one agent's command, which outlives the run for as long as it takes to clear up.

It reads one line of JSON with the command and its time limit. It ends every process that the command started when the
command ends, the time is up, or its input closes, and then prints the exit status. When its input closes, as it does
however the run ends, it removes the scratch folder. The command's output goes to its standard error.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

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


def _run(folder: str, command: str, seconds: float) -> int | None:
    """Return the command's exit status, or None if it had to be ended."""
    leader = subprocess.Popen(
        command,
        shell=True,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        start_new_session=True,
        preexec_fn=libc.die_with_parent,
    )
    tree, deadline = ProcessTree(leader.pid, spawns_are_reported=False), time.monotonic() + seconds
    try:
        while tree.exit_code is None and time.monotonic() < deadline:
            if select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
                break
            tree.reap()
        return tree.exit_code
    finally:
        _end(tree)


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
