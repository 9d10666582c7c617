"""Scoring by speed: a program and the seed run in turn until the ratio of their times is known."""

import asyncio
import math
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from statistics import fmean, median, stdev
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.reply import evaluator_failure
from skerry.evaluators.requests import AUDITS, Audit, Measure
from skerry.evaluators.scores import signature_of
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.speedups import REMEMBERED, describe_speedup
from skerry.evolve.system.waiting import Wait, showing
from skerry.evolve.types import Direction, Evaluation, Outcome, Owner

MIN_PAIRS = 5
_MIN_PAIRS_TO_GIVE_UP = 12
# A program may be slow on one input in several. A new best and a finalist get this many pairs, if time allows.
_PAIRS_TO_CONFIRM, _PAIRS_FOR_A_FINALIST, _SHARE_OF_THE_TIME = 10, 20, 0.25
_TRIMMED = 0.2  # Another process can delay a run by any amount, so this share is ignored at each end.
_SLOW_TAIL = 1.2  # The total times decide if they are this much worse than a usual run suggests.
_REMEMBERED_MARGIN = 1.5
_WAITING = "another run of yours is timing a program, and two timings would disturb each other"


class Speedup(NamedTuple):
    """The seed's time over a program's, with its confidence interval, and the program's usual time."""

    ratio: float
    low: float
    high: float
    pairs: int
    seconds: float
    seed_seconds: float
    memory: Mapping[str, float] = {}

    @classmethod
    def of(cls, times: Sequence[tuple[float, float]], confidence: float) -> Self:
        """Estimate it from pairs of the seed's time and the program's.

        That is the trimmed mean of the log ratios, or the ratio of the total times if the trimming hides a slow tail.
        A delay by another process can look like one, but its wide interval calls for more pairs, which dilute it.
        """
        from scipy.stats import t  # These are slow to import.
        from scipy.stats.mstats import trimmed_mean_ci

        logs = [math.log(seed / program) for seed, program in times]
        low, high = map(math.exp, trimmed_mean_ci(logs, (_TRIMMED, _TRIMMED), alpha=1 - confidence))
        usual, (seeds, programs) = math.sqrt(low * high), map(fmean, zip(*times, strict=True))
        total = seeds / programs
        if total * _SLOW_TAIL < usual or total <= 1 < low:
            error = stdev(seed / seeds - program / programs for seed, program in times) / math.sqrt(len(times))
            margin = math.exp(error * t.ppf((1 + confidence) / 2, len(times) - 1))
            usual, low, high = total, total / margin, total * margin
        return cls(
            usual, low, high, len(times), median(program for _, program in times), median(seed for seed, _ in times)
        )


class _Unmeasured(Exception):
    """A run of the benchmark failed, and its argument is the evaluation that says how."""


class Timed:
    """An evaluator that checks a program, and then times it against the seed.

    The score is the speedup, or its inverse when minimising. It is exactly 1 unless the difference is beyond noise.
    Only a program that beats the record beyond noise twice over can score above it, and its second timing stands.
    """

    def __init__(self, pool: Pool, seed: str, settings: Timing, direction: Direction, wait: Wait | None = None) -> None:
        self._pool, self._seed, self._settings, self._direction, self._wait = pool, seed, settings, direction, wait
        self._turn = asyncio.Lock()
        self._record = self._callers_record = direction.fitness(1)

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program. `record` is the best fitness so far, and without it the seed is the one to beat."""
        if record is not None:  # The record falls when its holder is rejected.
            self._record, self._callers_record = record if record < self._callers_record else self._record, record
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

    async def retime(self, source: str, metrics: Mapping[str, Any], *, holdout: bool = False) -> Evaluation:
        """Time a finalist that has these metrics once more, on the benchmark or on the second workload."""
        async with self._alone():
            try:
                remembered = 0 if holdout else metrics.get(REMEMBERED, 0)
                speedup = await self._compare(Measure(source, holdout=holdout), 1, remembered, _PAIRS_FOR_A_FINALIST)
            except _Unmeasured as failure:
                result: Evaluation = failure.args[0]
                return result
        score = self._inverted_if_minimising(speedup.ratio) if self._beats(speedup, 1) else 1.0
        return _scored(Evaluation(Outcome.OK, metrics=metrics), score, self._metrics_of(speedup))

    async def _timed(self, source: str, checked: Evaluation, record: float | None) -> Evaluation:
        if source == self._seed:
            seconds, peak = await self._measure(Measure(source, secrets.randbits(31)), is_baseline=False)
            return _scored(
                checked, 1.0, {"benchmark_seconds": seconds, "seed_seconds": seconds, **_memory([(peak, peak)])}
            )
        # The caller's record may date from before this program waited for its turn.
        best = abs(1.0 if record is None else max(record, self._record))
        bar, remembered = self._inverted_if_minimising(best), checked.metrics.get(REMEMBERED, 0)
        if self._beats(speedup := await self._compare(Measure(source), bar, remembered), bar):
            # Later programs inherit the faults of a new best, so it is checked further.
            if (
                AUDITS in self._pool.functions
                and (audit := await self._pool.run(Audit(source, is_final=False))).score is None
            ):
                return audit
            # What put it first may have been luck.
            speedup = await self._compare(Measure(source), bar, remembered, _PAIRS_TO_CONFIRM)
        is_slower = speedup.high < 1 and speedup.ratio * (1 + self._settings.precision) < 1
        score, remark = self._inverted_if_minimising(speedup.ratio), ""
        if not self._beats(speedup, 1) and (remembered or not is_slower):
            score, remark = (
                1.0,
                " That counts as no change." if remembered else " That is within noise, and counts as no change.",
            )
        elif not self._beats(speedup, bar) and speedup.ratio >= bar:
            score, remark = math.nextafter(best, 1), " That is within noise of the best program."
        if remembered:
            remark += " What it saves by remembering the benchmark's repeated calls is added back to its time."
        if record is not None:
            self._record = max(self._record, self._direction.fitness(score))
        metrics = self._metrics_of(speedup)
        return _scored(checked, score, metrics, f"It runs at {describe_speedup(metrics)}.{remark}")

    async def _compare(self, request: Measure, bar: float, remembered: float, wanted: int | None = None) -> Speedup:
        """Time pairs until the interval is tight or a limit is reached. `bar` is the speedup to beat.

        Without a `wanted` number of pairs, this only screens the program, and ends once its side of the bar is known.
        """
        settings, began = self._settings, time.monotonic()
        times: list[tuple[float, float]] = []
        peaks: list[tuple[float, float]] = []
        while True:
            # Both get the same fresh input. A random order keeps any drift or rhythm from favouring one of them.
            program = replace(request, seed=secrets.randbits(31))
            baseline = replace(program, source=self._seed)
            order = secrets.choice([(baseline, program), (program, baseline)])
            seconds = {one: await self._measure(one, is_baseline=one is baseline) for one in order}
            times.append((seconds[baseline][0], seconds[program][0] + _REMEMBERED_MARGIN * remembered))
            peaks.append((seconds[baseline][1], seconds[program][1]))
            if len(times) < MIN_PAIRS:
                continue
            speedup, elapsed = (
                Speedup.of(times, settings.confidence)._replace(memory=_memory(peaks)),
                time.monotonic() - began,
            )
            if len(times) >= settings.max_pairs or elapsed >= settings.seconds:
                return speedup
            if wanted and len(times) < wanted and elapsed < _SHARE_OF_THE_TIME * settings.seconds:
                continue
            if _is_tight(speedup, bar, settings.precision) or (_is_decided(speedup, bar) and not wanted):
                return speedup
            if speedup.high < bar or (request.holdout and self._beats(speedup, bar)):
                return speedup

    async def _measure(self, request: Measure, *, is_baseline: bool) -> tuple[float, float]:
        result = await self._pool.run(request)
        if result.score is not None:
            return result.score, result.metrics.get("peak_mb", 0)
        if is_baseline and result.owner is Owner.CANDIDATE:
            result = evaluator_failure(f"The seed failed its benchmark ({result.outcome}): {result.feedback}")
        raise _Unmeasured(result)

    def _beats(self, speedup: Speedup, other: float) -> bool:
        return speedup.low > other and speedup.ratio > other * (1 + self._settings.precision)

    def _metrics_of(self, speedup: Speedup) -> dict[str, Any]:
        metrics = {"speedup": speedup.ratio, "speedup_interval": [speedup.low, speedup.high], "pairs": speedup.pairs}
        return metrics | {
            "confidence": self._settings.confidence,
            "benchmark_seconds": speedup.seconds,
            "seed_seconds": speedup.seed_seconds,
            **speedup.memory,
        }

    def _inverted_if_minimising(self, value: float) -> float:
        return value if self._direction is Direction.MAXIMIZE else 1 / value

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Wait until nothing else is being timed, in this run or in another of this user on this machine."""
        lock = FileLock(os.path.join(tempfile.gettempdir(), f"skerry-timing-{os.getuid()}.lock"))
        async with self._turn:
            # A suspended run would hold the lock for ever, so the wait ends when any timing should have.
            deadline = time.monotonic() + 3 * self._settings.seconds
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


def _memory(peaks: Sequence[tuple[float, float]]) -> dict[str, float]:
    seed, program = map(median, zip(*peaks, strict=True))
    return {"peak_mb": round(program, 1), "seed_peak_mb": round(seed, 1)} if seed and program else {}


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
