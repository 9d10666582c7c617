"""Scoring with an evaluator that gives a different answer each time."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from skerry.evaluators.base import Pool
from skerry.evaluators.scores import signature_of
from skerry.evolve.config.settings import Noise
from skerry.evolve.types import Direction, Evaluation


class Repeated:
    """An evaluator that averages several evaluations, each with a different random seed.

    A program that beats the record is scored again on fresh seeds, because the evaluations that put it first were
    probably lucky ones.
    """

    def __init__(self, pool: Pool, noise: Noise, direction: Direction) -> None:
        self._pool, self._direction, self._repeats = pool, direction, noise.repeats
        self._confirm = noise.repeats * (noise.repeats > 1) if noise.confirm is None else noise.confirm

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        result = await self._mean(source, start, range(self._repeats))
        if result.score is None or record is None or not self._confirm:
            return result
        if self._direction.fitness(result.score) <= record:
            return result
        fresh = await self._mean(source, start, range(self._repeats, self._repeats + self._confirm))
        return replace(fresh, seconds=result.seconds + fresh.seconds)

    async def _mean(self, source: str, start: str | None, seeds: range) -> Evaluation:
        results = []
        for seed in seeds:
            results.append(await self._pool.evaluate(source, start=start, seed=seed))
            if results[-1].score is None:
                return results[-1]
        return _averaged(results) if len(results) > 1 else results[0]


def _averaged(results: Sequence[Evaluation]) -> Evaluation:
    scores = [result.score for result in results if result.score is not None]
    metrics = dict(results[0].metrics)
    for name in metrics:
        values = [result.metrics.get(name) for result in results]
        numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
        if len(numbers) == len(values):
            metrics[name] = fmean(numbers)
    return replace(
        results[0],
        score=fmean(scores),
        metrics=metrics | {"score_sd": stdev(scores)},
        signature=signature_of([result.signature for result in results]),
        seconds=sum(result.seconds for result in results),
    )
