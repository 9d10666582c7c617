"""The processes that parse long replies and programs, so that the coordinator's work does not grow with their size."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import suppress

from skerry.evolve.errors import SkerryError
from skerry.evolve.search import parser
from skerry.evolve.system.link import Link
from skerry.evolve.types import Child, Evaluation, Outcome, Parsed

_MAX_INLINE_CHARACTERS = 2000  # Less than this is parsed sooner than it is sent.
_MAX_PROCESSES, _TRIES = 8, 3


class Parsers:
    """Starts processes when they are needed. Each ends when its connection closes, however the coordinator ends."""

    def __init__(self, filename: str, size: int) -> None:
        self._filename, self._slots = filename, asyncio.Semaphore(min(size, _MAX_PROCESSES))
        self._processes: dict[Link, subprocess.Popen[bytes]] = {}
        self._idle: list[Link] = []

    async def parse(self, child: Child) -> Parsed:
        """What the child is, as far as can be told without running it."""
        made = child.made
        if isinstance(made, Evaluation):
            return Parsed(None, rejection=made)
        if sum(map(len, [made] if isinstance(made, str) else made.args)) <= _MAX_INLINE_CHARACTERS:
            return parser.parse(made, self._filename)
        async with self._slots:
            for tried in range(_TRIES):  # A process may have been killed from outside.
                link = self._idle.pop() if self._idle and not tried else self._start()
                with suppress(EOFError, ConnectionError):
                    parsed: Parsed = await link.ask((made, self._filename))
                    self._idle.append(link)
                    return parsed
                self._end(link)
        return Parsed(None, rejection=Evaluation(Outcome.NO_EDIT, feedback="the reply could not be parsed"))

    def close(self) -> None:
        """End every process."""
        for link in list(self._processes):
            self._end(link)

    def _start(self) -> Link:
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", parser.__name__, str(theirs.fileno())]
        try:
            with theirs:
                process = subprocess.Popen(
                    command,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise SkerryError(f"Cannot start a process to parse replies: {error}.") from None
        self._processes[link := Link(ours)] = process
        return link

    def _end(self, link: Link) -> None:
        process = self._processes.pop(link)
        process.kill()
        process.wait()
        link.close()
