"""Sharing the machine between one timing and the checks of other programs."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

from filelock import FileLock, Timeout

from skerry.evolve.system.waiting import Wait, showing

_WAITING = "another run of yours is timing a program, and two timings would disturb each other"


class Turns:
    """One program is timed at a time. Checks use the other workers, unless `is_disturbed` says that this does harm.

    A wait for another run's timing ends after `patience` seconds.
    """

    def __init__(self, workers: int, patience: float, is_disturbed: Callable[[], bool], wait: Wait | None) -> None:
        self._workers, self._patience, self._is_disturbed, self._wait = max(1, workers), patience, is_disturbed, wait
        self._turn, self._has_changed = asyncio.Lock(), asyncio.Event()
        self._timings = 0  # This counts those that wait too.
        self.checks = 0

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[None]:
        """Wait until a worker can be spared."""
        while self.checks >= self._room():
            self._has_changed.clear()
            await self._has_changed.wait()
        self.checks += 1
        try:
            yield
        finally:
            self.checks -= 1
            self._has_changed.set()

    @asynccontextmanager
    async def timing(self) -> AsyncIterator[None]:
        """Wait until nothing else is being timed, in this run or in another of this user on this machine."""
        self._timings += 1
        try:
            async with self._turn, self._machine():
                yield
        finally:
            self._timings -= 1
            self._has_changed.set()

    def _room(self) -> int:
        if not self._timings:
            return self._workers
        return 0 if self._is_disturbed() else self._workers - 1

    @asynccontextmanager
    async def _machine(self) -> AsyncIterator[None]:
        lock = FileLock(os.path.join(tempfile.gettempdir(), f"skerry-timing-{os.getuid()}.lock"))
        # A suspended run would hold the lock for ever, so the wait ends when any timing should have.
        deadline = time.monotonic() + self._patience
        with showing(self._wait, "timing", lambda: _WAITING) if self._wait else nullcontext():
            while not lock.is_locked and time.monotonic() < deadline:
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    await asyncio.sleep(0.01)
        try:
            yield
        finally:
            lock.release()
        await asyncio.sleep(0.02)  # This lets a run that is waiting have the next turn.
