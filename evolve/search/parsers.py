"""The processes that parse long replies and programs, so that the coordinator's work does not grow with their size."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import suppress

from skerry.evolve.search import parser
from skerry.evolve.system.link import Link
from skerry.evolve.types import Child, Evaluation, Parsed

_MAX_INLINE_CHARACTERS = 2000  # Less than this is parsed sooner than it is sent.
_MAX_PROCESSES = 8


class Parsers:
    """Starts processes when they are needed. Each ends when its connection closes, however the coordinator ends."""

    def __init__(self, filename: str, size: int, *, verbatim: bool = False) -> None:
        self._verbatim = verbatim
        self._filename, self._slots = filename, asyncio.Semaphore(min(size, _MAX_PROCESSES))
        self._processes: dict[Link, subprocess.Popen[bytes]] = {}
        self._idle: list[Link] = []

    async def parse(self, child: Child) -> Parsed:
        """What the child is, as far as can be told without running it."""
        made = child.made
        if isinstance(made, Evaluation):
            return Parsed(None, rejection=made)
        if sum(map(len, [made] if isinstance(made, str) else made.args)) > _MAX_INLINE_CHARACTERS:
            async with self._slots:
                with suppress(EOFError, OSError):
                    return await self._parse_elsewhere(made)
        # A process that was killed or could not start is no fault of the reply, so that is parsed here too.
        return parser.parse(made, self._filename, self._verbatim)

    def close(self) -> None:
        """End every process."""
        for link in list(self._processes):
            self._end(link)

    async def _parse_elsewhere(self, made: object) -> Parsed:
        link = self._idle.pop() if self._idle else self._start()
        try:
            parsed: Parsed = await link.ask((made, self._filename, self._verbatim))
        except BaseException:
            self._end(link)
            raise
        self._idle.append(link)
        return parsed

    def _start(self) -> Link:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", parser.__name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._processes[link := Link(ours)] = process
        return link

    def _end(self, link: Link) -> None:
        if process := self._processes.pop(link, None):
            process.kill()
            process.wait()
            link.close()
