"""Scoring with an evaluator that gives a different answer each time."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import mean, stdev
from typing import Any, NamedTuple, Self

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.scores import signature_of
from skerry.evolve.cases import MAX_CASES
from skerry.evolve.config.scoring_settings import Noise
from skerry.evolve.types import Direction, Evaluation

SEEDS_METRIC = "score_seeds"
RUNS_METRIC = "score_runs"  # A confirmed program's first score, and then each fresh one.
MEAN_METRIC = "score_mean"  # What was measured for a program whose score is held below the best.

_FRESH_RUNS, _RUNS_TO_FIND_NOISE, _LONG_SECONDS = 8, 2, 60
_RECORD_CONFIDENCE = 0.99
_ROUNDING = 1e-9


@dataclass
class Variation:
    """What a run knows of its evaluator's noise."""

    untried: set[str] = field(default_factory=set)  # These seeds have yet to be scored more than once.
    is_found: bool = False
    runs: dict[float, Sequence[float]] = field(default_factory=dict)  # These are the records' scores, by their mean.

    def recall(self, metrics: Mapping[str, Any]) -> None:
        """Take note of a confirmed program."""
        if runs := metrics.get(RUNS_METRIC):
            self.is_found |= not all_alike(runs)
            self.runs[mean(runs[1:])] = runs

    def runs_of(self, score: float, count: int) -> Sequence[float]:
        """The runs behind the best score. If they are not known, that score stands for each of them."""
        known = (runs for average, runs in self.runs.items() if all_alike([average, score]) and len(runs) > count)
        return next(known, [score] * (count + 1))


class Gain(NamedTuple):
    """The mean difference in fitness over paired runs, and its standard error."""

    mean: float
    error: float
    runs: int

    @classmethod
    def of(cls, scores: Sequence[float], others: Sequence[float], direction: Direction) -> Self:
        """Compare the scores that two programs had with the same random seeds."""
        # Halving keeps the difference of two huge scores finite.
        gains = [direction.fitness(one / 2 - other / 2) for one, other in zip(scores, others, strict=False)]
        return cls(2 * mean(gains), 2 * _deviation(gains) / math.sqrt(len(gains)) if gains[1:] else 0, len(gains))

    def margin(self, confidence: float) -> float:
        """The half-width of its interval."""
        if not self.error:
            return 0
        from scipy.stats import t  # This is slow to import.

        return self.error * float(t.ppf((1 + confidence) / 2, self.runs - 1))

    @property
    def is_hopeless(self) -> bool:
        """Whether more runs are unlikely to prove a gain."""
        return (self.runs >= 2 and self.mean <= 0) or (self.runs >= 4 and self.mean < self.error)


class AveragedEvaluator:
    """An evaluator that finds out whether scores vary, and then lets no lucky one lead.

    A program that seems to beat the record is scored again, with the random seeds that the record's holder had. It
    scores above the record only if it is better beyond noise.
    """

    def __init__(self, pool: Pool, noise: Noise, direction: Direction, variation: Variation) -> None:
        self._pool, self._noise, self._direction, self._variation = pool, noise, direction, variation

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program, and confirm its score if its fitness may be above `record`."""
        first = await mean_over(range(self._noise.repeats), self._pool, source, start)
        if first.score is None:
            return first
        if source in self._variation.untried:
            return await self._calibrated(source, first)
        if not (count := self._fresh_runs()) or (record is None and not self._variation.is_found):
            return first
        if record is None or record == -math.inf:
            return await self._confirmed(source, start, first, None)
        best = self._variation.runs_of(self._direction.fitness(record), count)
        # The first seed may be a hard one for every program, or may have been a lucky one for the best.
        if self._direction.fitness(first.score) <= min(record, self._direction.fitness(best[0])):
            return first
        return await self._confirmed(source, start, first, (record, best[1:]))

    def _fresh_runs(self) -> int:
        if self._noise.confirm is not None:
            return self._noise.confirm
        if self._variation.is_found:
            return max(_FRESH_RUNS, self._noise.repeats)
        return self._noise.repeats if self._noise.repeats > 1 else 0

    async def _calibrated(self, source: str, first: Evaluation) -> Evaluation:
        """Score a seed again. A failure of one such run is left for the search to deal with."""
        assert first.score is not None
        fresh: dict[int, Evaluation] = {}
        wanted = 0 if await is_constructed(first.score, first.solution, self._pool) else _RUNS_TO_FIND_NOISE
        wanted = min(wanted, 1) if first.seconds > _LONG_SECONDS else wanted
        for seed in range(self._noise.repeats, self._noise.repeats + 2 * max(_FRESH_RUNS, self._fresh_runs())):
            if len(fresh) >= wanted:
                break
            if (result := await self._pool.evaluate(source, seed=seed)).score is not None:
                fresh[seed] = result
                if not all_alike([first.score, result.score]):
                    self._variation.is_found = True
                    wanted = max(2, self._fresh_runs())
        self._variation.untried.discard(source)
        return self._record(first, fresh) if self._variation.is_found and fresh else first

    async def _confirmed(
        self, source: str, start: str | None, first: Evaluation, best: tuple[float, Sequence[float]] | None
    ) -> Evaluation:
        fresh: dict[int, Evaluation] = {}
        for seed in range(self._noise.repeats, self._noise.repeats + self._fresh_runs()):
            fresh[seed] = await self._pool.evaluate(source, start=start, seed=seed)
            if fresh[seed].score is None:
                return fresh[seed]
            gain = Gain.of(scores_of(fresh.values()), best[1], self._direction) if best else None
            if gain and gain.is_hopeless and self._noise.confirm is None:
                break
        if not best or not gain or gain.mean > gain.margin(_RECORD_CONFIDENCE):
            return self._record(first, fresh)
        result = mean_of(fresh)
        result = replace(result, seconds=result.seconds + first.seconds)
        if self._direction.fitness(result.score or 0) < best[0] and gain.mean <= 0:
            return result
        return self._held_below(best[0], result, gain)

    def _record(self, first: Evaluation, fresh: Mapping[int, Evaluation]) -> Evaluation:
        result = mean_of(fresh)
        metrics = {**result.metrics, RUNS_METRIC: scores_of([first, *fresh.values()])}
        self._variation.recall(metrics)
        return replace(result, metrics=metrics, seconds=result.seconds + first.seconds)

    def _held_below(self, record: float, result: Evaluation, gain: Gain) -> Evaluation:
        """The more a gain is worth believing, the nearer it comes, so the likeliest ones are the finalists."""
        if gain.mean <= 0:
            return replace(result, score=self._direction.fitness(math.nextafter(record + gain.mean, -math.inf)))
        fitness = math.nextafter(record - gain.error * gain.error / (gain.error + gain.mean) / 1000, -math.inf)
        return replace(
            result,
            score=self._direction.fitness(fitness),
            metrics={**result.metrics, MEAN_METRIC: result.score},
            feedback=f"Its score is within noise of the best program's.\n{result.feedback}".strip(),
        )


async def is_constructed(score: float, solution: str | None, pool: Pool) -> bool:
    """Tell whether a score is that of a solution which `verify` accepts. Luck in finding one takes nothing from it."""
    if solution is None or "verify" not in pool.functions:
        return False
    verified = (await pool.verify(solution)).score
    return verified is not None and math.isclose(verified, score, rel_tol=1e-6)


def all_alike(scores: Sequence[float]) -> bool:
    """Tell whether scores differ by no more than rounding."""
    return math.isclose(min(scores), max(scores), rel_tol=_ROUNDING)


def scores_of(results: Iterable[Evaluation]) -> list[float]:
    """List the scores of the results that have one."""
    return [result.score for result in results if result.score is not None]


async def mean_over(seeds: range, pool: Pool, source: str, start: str | None) -> Evaluation:
    """Average one evaluation for each seed, or return the first failure."""
    results = {}
    for seed in seeds:
        results[seed] = await pool.evaluate(source, start=start, seed=seed)
        if results[seed].score is None:
            return results[seed]
    return mean_of(results)


def mean_of(results: Mapping[int, Evaluation]) -> Evaluation:
    """Average results that are listed by their random seed.

    Unless the only seed is 0, a metric holds the first and the last, so that the score can be reproduced.
    """
    result = _averaged(list(results.values())) if len(results) > 1 else results[min(results)]
    return (
        replace(result, metrics={**result.metrics, SEEDS_METRIC: [min(results), max(results)]})
        if max(results)
        else result
    )


def _averaged(results: Sequence[Evaluation]) -> Evaluation:
    scores = scores_of(results)
    metrics = dict(results[0].metrics)
    for name in metrics:
        values = [result.metrics.get(name) for result in results]
        numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
        if len(numbers) == len(values):
            with suppress(OverflowError):  # An integer may be too large for a float.
                metrics[name] = float(mean(numbers))
    names = dict.fromkeys(name for result in results for name in result.cases)
    return replace(
        results[0],
        score=mean(scores),  # Unlike fmean, this sums exactly and cannot overflow.
        metrics=metrics | {"score_sd": _deviation(scores)},
        signature=signature_of([result.signature for result in results]),
        seconds=sum(result.seconds for result in results),
        cases={name: _case_mean(name, results) for name in islice(names, MAX_CASES)},
    )


def _case_mean(name: str, results: Sequence[Evaluation]) -> float | None:
    """A case is averaged over the evaluations that had it, and has failed if it failed in any."""
    scores = [result.cases[name] for result in results if name in result.cases]
    return None if None in scores else mean(score for score in scores if score is not None)


def _deviation(scores: Sequence[float]) -> float:
    try:
        return stdev(scores)
    except OverflowError:
        return sys.float_info.max
