"""Scoring with an evaluator that gives a different answer each time."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import mean, stdev

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.scores import signature_of
from skerry.evolve.cases import MAX_CASES
from skerry.evolve.config.scoring_settings import Noise
from skerry.evolve.types import Direction, Evaluation

SEEDS_METRIC = "score_seeds"


class Repeated:
    """An evaluator that averages several evaluations, each with a different random seed.

    A program that beats the record is scored again on fresh seeds, because the evaluations that put it first were
    probably lucky ones.
    """

    def __init__(self, pool: Pool, noise: Noise, direction: Direction) -> None:
        self._pool, self._direction, self._repeats = pool, direction, noise.repeats
        self._confirm = noise.repeats * (noise.repeats > 1) if noise.confirm is None else noise.confirm

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program, and confirm its score if its fitness is above `record`."""
        result = await mean_over(range(self._repeats), self._pool, source, start)
        if result.score is None or record is None or not self._confirm:
            return result
        if self._direction.fitness(result.score) <= record:
            return result
        fresh = await mean_over(range(self._repeats, self._repeats + self._confirm), self._pool, source, start)
        return replace(fresh, seconds=result.seconds + fresh.seconds)


async def mean_over(seeds: range, pool: Pool, source: str, start: str | None) -> Evaluation:
    """Average one evaluation for each seed, or return the first failure.

    Unless the only seed is 0, a metric holds the first and the last, so that the score can be reproduced.
    """
    results = []
    for seed in seeds:
        results.append(await pool.evaluate(source, start=start, seed=seed))
        if results[-1].score is None:
            return results[-1]
    result = _averaged(results) if len(results) > 1 else results[0]
    return replace(result, metrics={**result.metrics, SEEDS_METRIC: [seeds[0], seeds[-1]]}) if seeds[-1] else result


def _averaged(results: Sequence[Evaluation]) -> Evaluation:
    scores = [result.score for result in results if result.score is not None]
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
