"""The process in which an evaluator runs, so that it can be killed. No candidate's code runs here."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.isolation import Isolation
from skerry.evaluators.sandbox.spec import MEGABYTE
from skerry.evaluators.sandbox.wire import Channel, decode
from skerry.evaluators.worker.file_log import FileLog
from skerry.evaluators.worker.llm import Llm
from skerry.evaluators.worker.loading import load
from skerry.evaluators.worker.others import OtherSandboxes
from skerry.evaluators.worker.runner import Runner
from skerry.evolve.errors import InputError, SkerryError

MAX_LEAKED_BYTES, MAX_LEAKED_DESCRIPTORS, MAX_LEAKED_THREADS = 256 * MEGABYTE, 64, 32
_CHECK_SECONDS, _PARENT_SECONDS = 0.02, 0.5


class LeakCheck:
    """A comparison of what this process holds with what it held after its first evaluation."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._limits: tuple[int, int, int] | None = None
        self._next_check = 0.0

    def has_leaked(self) -> bool:
        """Tell whether the memory, descriptors or threads have grown so much that the worker should be replaced."""
        if (now := time.monotonic()) < self._next_check:
            return False
        self._next_check = now + _CHECK_SECONDS
        try:
            held = self._process.memory_info().rss, len(os.listdir("/dev/fd")), threading.active_count()
        except (OSError, psutil.Error):  # No descriptor is left.
            return True
        memory, descriptors, threads = held
        self._limits = self._limits or (
            memory + max(MAX_LEAKED_BYTES, memory // 2),
            descriptors + MAX_LEAKED_DESCRIPTORS,
            threads + MAX_LEAKED_THREADS,
        )
        return any(amount > limit for amount, limit in zip(held, self._limits, strict=True))


def main() -> None:
    """Load the evaluator, then serve the coordinator's requests until it closes the connection.

    The command line gives the descriptors of two sockets, which lead to the coordinator and to the fork server,
    that of the program's clock, and that of the socket on which further fork servers arrive.
    """
    libc.die_with_parent()
    if not libc.LINUX:
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    to_coordinator, to_sandbox, clock, supply = descriptors = list(map(int, sys.argv[1:5]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    coordinator: Connection[Any, Any] = Connection(to_coordinator)
    control = Channel(socket.socket(fileno=to_sandbox))
    # The others learn of this process's end from its sockets, so the evaluator's forks must not keep them open.
    os.register_at_fork(after_in_child=coordinator.close)
    os.register_at_fork(after_in_child=control.socket.close)
    (spec, own_runner), files = coordinator.recv(), FileLog()
    try:
        functions = load(spec)
        if own_runner and "opponents" in functions.optional():
            raise InputError("A repository's evaluator cannot take `opponents`.")
        isolation = Isolation(*decode(control.receive()))
    except InputError as error:
        coordinator.send(error)
        return
    except (EOFError, ConnectionError):
        coordinator.send(SkerryError("The sandbox could not be started. Try `skerry doctor`."))
        return
    parts = spec, functions, control, (program_clock := ProgramClock(clock))
    llm, leaks = Llm(coordinator, program_clock, spec.max_llm_calls), LeakCheck()
    others = OtherSandboxes(coordinator, socket.socket(fileno=supply), program_clock, spec.result_limit, isolation)
    runner = (own_runner or Runner)(*parts, llm, others)
    coordinator.send((isolation, runner.abilities()))
    while True:
        request = coordinator.recv()
        files.begin_request()
        reply = runner.serve(request)
        coordinator.send(reply._replace(retire=reply.retire or leaks.has_leaked(), files=files.news()))


def _end_with(parent: int) -> None:
    """Only Linux kills a process when its parent ends, and an evaluator that hangs would never notice."""
    while os.getppid() == parent:
        time.sleep(_PARENT_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
    os._exit(0)
