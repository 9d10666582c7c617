"""Scoring by speed: a program and the seed run in turn until the ratio of their times is known."""

import asyncio
import math
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.reply import evaluator_failure
from skerry.evaluators.requests import Measure
from skerry.evaluators.scores import signature_of
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.speedups import describe_speedup
from skerry.evolve.types import Direction, Evaluation, Owner

MIN_PAIRS = 5
_MIN_PAIRS_TO_GIVE_UP = 12
_TRIMMED = 0.2  # Another process can delay a run by any amount, so this share is ignored at each end.


class Speedup(NamedTuple):
    """The seed's time over a program's, with its confidence interval, and the program's usual time."""

    ratio: float
    low: float
    high: float
    pairs: int
    seconds: float

    @classmethod
    def of(cls, times: Sequence[tuple[float, float]], confidence: float) -> Self:
        """Estimate it from pairs of the seed's time and the program's, by the trimmed mean of the log ratios."""
        from scipy.stats.mstats import trimmed_mean_ci  # This is slow to import.

        logs = [math.log(seed / program) for seed, program in times]
        low, high = map(math.exp, trimmed_mean_ci(logs, (_TRIMMED, _TRIMMED), alpha=1 - confidence))
        return cls(math.sqrt(low * high), low, high, len(times), median(program for _, program in times))


class _Unmeasured(Exception):
    """A run of the benchmark failed, and its argument is the evaluation that says how."""


class Timed:
    """An evaluator that checks a program, and then times it against the seed.

    The score is the speedup, or its inverse when minimising. It is exactly 1 unless the difference is beyond noise.
    Only a program that beats the record beyond noise twice over can score above it, and its second timing stands.
    """

    def __init__(self, pool: Pool, seed: str, settings: Timing, direction: Direction) -> None:
        self._pool, self._seed, self._settings, self._direction = pool, seed, settings, direction
        self._turn = asyncio.Lock()
        self._record = direction.fitness(1)

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program. `record` is the best fitness so far, and without it the seed is the one to beat."""
        checked = await self._pool.evaluate(source, start=start)
        if checked.score is None:
            return checked
        async with self._alone():
            began = time.perf_counter()
            try:
                result = await self._timed(source, checked, record)
            except _Unmeasured as failure:
                result = failure.args[0]
        return replace(result, seconds=checked.seconds + time.perf_counter() - began)

    async def _timed(self, source: str, checked: Evaluation, record: float | None) -> Evaluation:
        if source == self._seed:
            seconds = await self._measure(source, secrets.randbits(63), is_baseline=False)
            return _scored(checked, 1.0, {"benchmark_seconds": seconds})
        # The caller's record may date from before this program waited for its turn.
        best = abs(1.0 if record is None else max(record, self._record))
        bar, precision = self._inverted_if_minimising(best), 1 + self._settings.precision

        def beats(speedup: Speedup, other: float) -> bool:
            return speedup.low > other and speedup.ratio > other * precision

        if beats(speedup := await self._compare(source, bar, screening=True), bar):
            speedup = await self._compare(source, bar, screening=False)  # What put it first may have been luck.
        is_slower = speedup.high < 1 and speedup.ratio * precision < 1
        score, remark = self._inverted_if_minimising(speedup.ratio), ""
        if not beats(speedup, 1) and not is_slower:
            score, remark = 1.0, " That is within noise, and counts as no change."
        elif not beats(speedup, bar) and speedup.ratio >= bar:
            score, remark = math.nextafter(best, 1), " That is within noise of the best program."
        if record is not None:
            self._record = max(self._record, self._direction.fitness(score))
        metrics = {"speedup": speedup.ratio, "speedup_interval": [speedup.low, speedup.high], "pairs": speedup.pairs}
        metrics |= {"confidence": self._settings.confidence, "benchmark_seconds": speedup.seconds}
        return _scored(checked, score, metrics, f"It runs at {describe_speedup(metrics)}.{remark}")

    async def _compare(self, source: str, bar: float, *, screening: bool) -> Speedup:
        """Time pairs until the interval is tight or a limit is reached. `bar` is the speedup to beat."""
        settings, began = self._settings, time.monotonic()
        times: list[tuple[float, float]] = []
        while True:
            # Both get the same fresh input. A random order keeps any drift or rhythm from favouring one of them.
            seed, order = secrets.randbits(63), secrets.choice([(self._seed, source), (source, self._seed)])
            seconds = {one: await self._measure(one, seed, is_baseline=one is self._seed) for one in order}
            times.append((seconds[self._seed], seconds[source]))
            if len(times) < MIN_PAIRS:
                continue
            speedup = Speedup.of(times, settings.confidence)
            is_at_limit = len(times) >= settings.max_pairs or time.monotonic() - began >= settings.seconds
            if is_at_limit or _is_tight(speedup, bar, settings.precision) or (screening and _is_decided(speedup, bar)):
                return speedup

    async def _measure(self, source: str, seed: int, *, is_baseline: bool) -> float:
        result = await self._pool.run(Measure(source, seed))
        if result.score is not None:
            return result.score
        if is_baseline and result.owner is Owner.CANDIDATE:
            result = evaluator_failure(f"The seed failed its benchmark ({result.outcome}): {result.feedback}")
        raise _Unmeasured(result)

    def _inverted_if_minimising(self, value: float) -> float:
        return value if self._direction is Direction.MAXIMIZE else 1 / value

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Wait until nothing else is being timed, in this run or in another of this user on this machine."""
        lock = FileLock(os.path.join(tempfile.gettempdir(), f"skerry-timing-{os.getuid()}.lock"))
        async with self._turn:
            # A suspended run would hold the lock for ever, so the wait ends when any timing should have.
            deadline = time.monotonic() + 3 * self._settings.seconds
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


def _is_tight(speedup: Speedup, bar: float, precision: float) -> bool:
    """A ratio far above the bar may be known up to five times less precisely, which saves many runs of a slow seed."""
    allowed = min(max(precision, (speedup.ratio / bar - 1) / 4), 5 * precision)
    return speedup.high <= speedup.ratio * (1 + allowed)


def _is_decided(speedup: Speedup, bar: float) -> bool:
    is_hopeless = speedup.ratio <= bar and speedup.pairs >= _MIN_PAIRS_TO_GIVE_UP
    return is_hopeless or not speedup.low <= bar <= speedup.high


def _scored(checked: Evaluation, score: float, metrics: Mapping[str, Any], sentence: str = "") -> Evaluation:
    return replace(
        checked,
        score=score,
        metrics={**checked.metrics, **metrics},
        feedback=f"{sentence}\n{checked.feedback}".strip(),
        signature=signature_of([score, checked.signature]),
    )
