"""Scoring by speed: a program and the seed run in turn until the ratio of their times is known."""

import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.readings import CHECK_RUNS, Reading
from skerry.evaluators.requests import AUDITS, FRESH_INPUTS, Audit, Measure
from skerry.evaluators.scores import signature_of
from skerry.evaluators.scoring.pairs import Contest, FailedRun, Stopwatch
from skerry.evaluators.scoring.race import Race
from skerry.evaluators.scoring.speedup import Pair, Speedup, peaks_of, time_of
from skerry.evaluators.scoring.turns import Turns
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.speedups import REMEMBERED, describe_benchmarks, describe_speedup
from skerry.evolve.system.waiting import Wait
from skerry.evolve.types import Direction, Evaluation, Outcome

MIN_PAIRS = 5
_PAIRS_TO_GIVE_UP, _PAIRS_TO_SETTLE_A_DOUBT = 12, 8
_SHARE_FOR_FRESH_INPUTS = 0.25


class _Stage(NamedTuple):
    """How thoroughly a program is timed."""

    fewest: int
    # A program may be slow on one input in several, so it gets more pairs while they take this share of the time.
    wanted: int = 0
    share: float = 0
    slack: float = 0.25  # The interval may reach this far from the ratio, as a share of its lead over the bar.


_SCREEN, _NEW_BEST, _FINALIST = _Stage(MIN_PAIRS), _Stage(3, 10, 0.04, slack=0.5), _Stage(MIN_PAIRS, 20, 0.08)


class Timed:
    """An evaluator that checks a program, and then times it against the seed.

    The score is the speedup, or its inverse when minimising. It is exactly 1 unless the difference is beyond noise.
    Only a program that beats the record beyond noise twice over can score above it, and its second timing stands.
    """

    def __init__(self, pool: Pool, seed: str, settings: Timing, direction: Direction, wait: Wait | None = None) -> None:
        self._pool, self._seed, self._settings, self._direction = pool, seed, settings, direction
        self._race = Race(settings)
        self._turns = Turns(pool.size, 3 * settings.seconds, lambda: self._race.is_disturbed, wait)
        self._stopwatch = Stopwatch(pool, seed, self._race, self._turns)
        self._record = self._callers_record = direction.fitness(1)

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program. `record` is the best fitness so far, and without it the seed is the one to beat."""
        if record is not None:  # The record falls when its holder is rejected.
            self._record, self._callers_record = record if record < self._callers_record else self._record, record
        async with self._turns.checking():
            checked = await self._pool.evaluate(source, start=start)
        metrics = dict(checked.metrics)
        runs, checked = [Reading(**run) for run in metrics.pop(CHECK_RUNS, ())], replace(checked, metrics=metrics)
        if checked.score is None:
            return checked
        async with self._turns.timing():
            began = time.perf_counter()
            try:
                if source == self._seed:
                    result = await self._timed_seed(checked, runs)
                else:
                    result = await self._timed(Contest(Measure(source), metrics), checked, runs, record)
            except FailedRun as failure:
                result = failure.result
        return replace(result, seconds=checked.seconds + time.perf_counter() - began)

    async def retime(self, source: str, metrics: Mapping[str, Any], *, holdout: bool = False) -> Evaluation:
        """Time a finalist that has these metrics once more, on the benchmark or on the second workload."""
        async with self._turns.timing():
            try:
                contest = Contest(Measure(source, holdout=holdout), {} if holdout else metrics)
                speedup = await self._compare(contest, 1, _FINALIST)
            except FailedRun as failure:
                return failure.result
        score = self._inverted_if_minimising(speedup.overall.ratio) if speedup.beats(1) else 1.0
        return _scored(Evaluation(Outcome.OK, metrics=metrics), score, speedup.metrics())

    async def _timed_seed(self, checked: Evaluation, runs: list[Reading]) -> Evaluation:
        for run in runs:
            self._stopwatch.note(run)
        run = await self._stopwatch.seed(Measure(self._seed, secrets.randbits(31)))
        metrics: dict[str, Any] = {"benchmark_seconds": time_of(run), "seed_seconds": time_of(run)}
        metrics |= peaks_of([(run, run)])
        if run.harness:
            each = {name: {"seconds": seconds, "seed_seconds": seconds} for name, seconds in run.benchmarks.items()}
            same = {"speedup": 1.0, "speedup_interval": [1.0, 1.0]}
            metrics |= {"harness": run.harness, "benchmarks": {name: one | same for name, one in each.items()}}
        return _scored(checked, 1.0, metrics)

    async def _timed(
        self, contest: Contest, checked: Evaluation, runs: list[Reading], record: float | None
    ) -> Evaluation:
        # The caller's record may date from before this program waited for its turn.
        best = abs(1.0 if record is None else max(record, self._record))
        bar = self._inverted_if_minimising(best)
        if (speedup := await self._screen(contest, runs, bar)).beats(bar):
            # Later programs inherit the faults of a new best, so it is checked further.
            request = Audit(contest.request.source, is_final=False)
            if AUDITS in self._pool.functions and (audit := await self._pool.run(request)).score is None:
                return audit
            speedup = await self._compare(contest, bar, _NEW_BEST)  # What put it first may have been luck.
        score, remark = self._judged(speedup, best, remembers=REMEMBERED in checked.metrics)
        if record is not None:
            self._record = max(self._record, self._direction.fitness(score))
        metrics = speedup.metrics()
        sentences = f"It runs at {describe_speedup(metrics)}.", remark, describe_benchmarks(metrics)
        return _scored(checked, score, metrics, " ".join(filter(None, sentences)))

    def _judged(self, speedup: Speedup, best: float, *, remembers: bool) -> tuple[float, str]:
        """Give the score, and the reason if it is not the ratio."""
        ratio, bar = speedup.overall.ratio, self._inverted_if_minimising(best)
        is_slower = speedup.overall.high < 1 and ratio * (1 + speedup.precision) < 1
        score, remark = self._inverted_if_minimising(ratio), ""
        if speedup.regression:
            score = self._inverted_if_minimising(speedup.benchmarks[speedup.regression].ratio)
            remark = "That is no gain."
        elif not speedup.beats(1) and (remembers or not is_slower):
            score = 1.0
            remark = "That counts as no change." if remembers else "That is within noise, and counts as no change."
        elif not speedup.beats(bar) and ratio >= bar:
            score, remark = math.nextafter(best, 1), "That is within noise of the best program."
        if remembers:
            remark += " What it saves by remembering the benchmark's repeated calls is added back to its time."
        return score, remark.strip()

    async def _screen(self, contest: Contest, checks: list[Reading], bar: float) -> Speedup:
        """Find on which side of the speedup `bar` a program lies, in as few runs as the machine's noise allows."""
        stopwatch, race, began = self._stopwatch, self._race, time.monotonic()
        request = replace(contest.request, seed=secrets.randbits(31))
        run = await stopwatch.program(request)
        if race.latest:
            own, *others = (stopwatch.counted(contest, race.latest, one)[1] for one in (run, *checks))
            if speedup := race.place_unpaired(own, others, bar):
                return speedup
        seed = await stopwatch.seed(request)
        pairs = [stopwatch.counted(contest, seed, run)]
        while True:
            others = [stopwatch.counted(contest, seed, one)[1] for one in checks]
            if speedup := race.place(pairs, others, bar) or self._settled(contest, pairs, bar, _SCREEN, began):
                return speedup
            pairs.append(await stopwatch.pair(contest))

    async def _compare(self, contest: Contest, bar: float, stage: _Stage) -> Speedup:
        """Time fresh pairs until the interval is tight or a limit is reached. `bar` is the speedup to beat."""
        pairs: list[Pair] = []
        began = time.monotonic()
        while not (speedup := self._settled(contest, pairs, bar, stage, began)):
            pairs.append(await self._stopwatch.pair(contest))
        return speedup

    def _settled(self, contest: Contest, pairs: list[Pair], bar: float, stage: _Stage, began: float) -> Speedup | None:
        """Give the speedup if these pairs are enough."""
        if len(pairs) < stage.fewest:
            return None
        settings, elapsed = self._settings, time.monotonic() - began
        speedup, is_late = Speedup.of(pairs, settings), elapsed >= settings.seconds and len(pairs) >= MIN_PAIRS
        ratio, low, high, *_ = speedup.overall
        if len(pairs) >= settings.max_pairs:
            return speedup
        if speedup.is_in_doubt and ratio > 1 and not (is_late and len(pairs) >= _PAIRS_TO_SETTLE_A_DOUBT):
            return None
        if is_late or speedup.regression:
            return speedup
        share = _SHARE_FOR_FRESH_INPUTS if FRESH_INPUTS in self._pool.functions else stage.share
        if len(pairs) < stage.wanted and elapsed < share * settings.seconds:
            return None
        # A ratio far above the bar may be known up to five times less precisely, which saves many runs of a slow seed.
        allowed = min(max(speedup.precision, (ratio / bar - 1) * stage.slack), 5 * settings.precision)
        is_settled = high <= ratio * (1 + allowed) or high < bar or (contest.request.holdout and speedup.beats(bar))
        if stage is _SCREEN:
            is_settled |= low > bar or (ratio <= bar and len(pairs) >= _PAIRS_TO_GIVE_UP)
        return speedup if is_settled else None

    def _inverted_if_minimising(self, value: float) -> float:
        return value if self._direction is Direction.MAXIMIZE else 1 / value


def _scored(checked: Evaluation, score: float, metrics: Mapping[str, Any], sentence: str = "") -> Evaluation:
    return replace(
        checked,
        score=score,
        metrics={**checked.metrics, **metrics},
        feedback=f"{sentence}\n{checked.feedback}".strip(),
        signature=signature_of([score, checked.signature]),
    )
