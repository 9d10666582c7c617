"""The process in which an evaluator runs, so that it can be killed. No candidate's code runs here."""

import os
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from skerry.evaluators.loading import load
from skerry.evaluators.runner import Runner
from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.wire import Channel, decode
from skerry.evolve.errors import InputError


class FileLog:
    """A record of the files that the evaluator opens, from which a resumed run learns whether they changed."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._recording = True
        sys.addaudithook(self._note)

    def close(self) -> list[str]:
        """Stop recording, and list the files that were read or imported but never written."""
        self._recording = False
        modules = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
        return sorted((self._read | {path for path in modules if isinstance(path, str)}) - self._written)

    def _note(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and self._recording and not isinstance(details[0], int):
            writes = details[2] & (os.O_WRONLY | os.O_RDWR)
            (self._written if writes else self._read).add(os.path.abspath(os.fsdecode(details[0])))


def main() -> None:
    """Load the evaluator, then serve the coordinator's requests until it closes the connection.

    The command line gives the descriptors of two sockets, which lead to the coordinator and to the fork server.
    """
    libc.die_with_parent()
    to_coordinator, to_sandbox = map(int, sys.argv[1:3])
    for descriptor in (to_coordinator, to_sandbox):
        os.set_inheritable(descriptor, False)
    coordinator: Connection[Any, Any] = Connection(to_coordinator)
    control = Channel(socket.socket(fileno=to_sandbox))
    spec, files = coordinator.recv(), FileLog()
    try:
        functions = load(spec)
    except InputError as error:
        coordinator.send(error)
        return
    coordinator.send((decode(control.receive()), functions.optional()))
    runner = Runner(spec, functions, control)
    while True:
        method, *arguments = coordinator.recv()
        coordinator.send(files.close() if method == "files" else getattr(runner, method)(*arguments))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
    os._exit(0)
