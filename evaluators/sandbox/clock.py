"""Dividing an evaluation's time between the program and the evaluator, without the time spent suspended."""

import mmap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from skerry.evaluators.sandbox import libc

_WAITED, _EXPIRED, _PAUSED, _OTHERS, _SANDBOXES, _FORKS = range(6)
_MAX_LATENESS_SECONDS = 0.1


class Timer(Protocol):
    """What runs while a worker waits for a sandbox."""

    def start(self) -> None:
        """The wait begins."""

    def stop(self) -> None:
        """The wait is over."""


class _Total:
    """A sum of waits, in one cell of shared memory."""

    def __init__(self, cells: "memoryview[float]", index: int) -> None:
        self._cells, self._index = cells, index
        self._total = self._origin = 0.0

    def start(self) -> None:
        """Run the clock. It then holds the moment at which it would have read zero, which is positive."""
        self._cells[self._index] = self._origin = time.monotonic() - self._total

    def stop(self) -> None:
        """Stop the clock. It then holds its negated reading, so that one store changes both state and value."""
        self._total = time.monotonic() - self._origin
        self._cells[self._index] = -self._total

    def read(self, now: float) -> float:
        """Return the seconds waited so far, in any of the processes."""
        value = self._cells[self._index]
        return now - value if value > 0 else -value


class ProgramClock(_Total):
    """The total time for which a worker has waited for programs.

    It lies in a file that the worker, its fork server and the coordinator all map, so a call costs no message.
    """

    SIZE = 48

    def __init__(self, descriptor: int) -> None:
        self._memory = memory = mmap.mmap(descriptor, self.SIZE)
        if libc.LINUX:
            memory.madvise(mmap.MADV_DONTFORK)  # No candidate may inherit the clock that limits it.
        super().__init__(memoryview(memory).cast("d"), _WAITED)
        self.others = _Total(self._cells, _OTHERS)  # Neither the program nor the evaluator pays for other sandboxes.

    def disinherit(self) -> None:
        """Unmap the clock in a process that was forked to become a candidate. Linux has left it out already."""
        if not libc.LINUX:
            self._cells.release()
            self._memory.close()

    @property
    def expired(self) -> bool:
        """Whether the supervisor found that the latest program ran out of time."""
        return bool(self._cells[_EXPIRED])

    @expired.setter
    def expired(self, value: bool) -> None:
        self._cells[_EXPIRED] = value

    @property
    def sandboxes(self) -> int:
        """How many sandboxes the worker has started for candidates."""
        return int(self._cells[_SANDBOXES])

    def count_sandbox(self) -> None:
        """Note that the worker starts another, which has a time limit of its own."""
        self._cells[_SANDBOXES] += 1

    @property
    def forks(self) -> int:
        """A number that grows whenever a candidate may have started a process."""
        return int(self._cells[_FORKS])

    def count_fork(self) -> None:
        """Note that the candidate may have started a process."""
        self._cells[_FORKS] += 1

    @property
    def paused(self) -> bool:
        """Whether the worker is in a `pause`."""
        return bool(self._cells[_PAUSED])

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Charge neither the program nor the evaluator for the block, in which Skerry copies files or asks a model."""
        self._cells[_PAUSED] = True
        try:
            yield
        finally:
            self._cells[_PAUSED] = False


class Stopwatch:
    """The seconds that the program and the evaluator have each used, as seen by a process that looks regularly.

    A look that comes late means that the process was suspended, and nobody is charged for the delay.
    """

    def __init__(self, clock: ProgramClock) -> None:
        self.program = self.evaluator = self.others = self.longest_pause = 0.0
        self._clock, self._last, self._date = clock, time.monotonic(), time.time()
        self._waited, self._elsewhere = clock.read(self._last), clock.others.read(self._last)

    def update(self, interval: float) -> None:
        """Charge the time since the last look, which was meant to be at most `interval` seconds ago."""
        now, date = time.monotonic(), time.time()
        waited, elapsed, cap = self._clock.read(now), now - self._last, interval + _MAX_LATENESS_SECONDS
        share = min(max(waited - self._waited, 0), elapsed)
        elsewhere = self._clock.others.read(now)
        others = min(max(elsewhere - self._elsewhere, 0), elapsed - share)
        if not self._clock.paused:
            self.program += min(share, cap)
            self.others += min(others, cap)
            self.evaluator += min(elapsed - share - others, cap)
        # Only the date advances while a laptop sleeps.
        self.longest_pause = max(self.longest_pause, elapsed - interval, date - self._date - interval)
        self._last, self._date, self._waited, self._elsewhere = now, date, waited, elsewhere
