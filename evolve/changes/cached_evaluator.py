"""Scoring variants of one program within a number of evaluations, and telling a difference from noise."""

import math
import sys
from collections.abc import Awaitable, Callable
from statistics import mean, stdev
from typing import NamedTuple

from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.types import Direction, Evaluation

_STANDARD_ERRORS = 3
_ROUNDING = 1e-12  # A sum in another order may differ by this share.
_TRIES_FOR_NOISE, _TRIES_FOR_ITS_SIZE, _TRIES_WHEN_NOISY = 3, 8, 3
MIN_EVALUATIONS = 24


class Measurement(NamedTuple):
    """A score with the half-width of its interval, or else the way in which the program failed."""

    outcome: str
    score: float | None = None
    margin: float = 0.0
    feedback: str = ""


class CachedEvaluator:
    """Measures programs with `evaluate`, and counts the calls. Programs with the same `key` are measured once."""

    def __init__(
        self,
        evaluate: Callable[[str], Awaitable[Evaluation]],
        key: Callable[[str], str],
        problem: Problem,
        settings: Settings,
    ) -> None:
        self._evaluate, self._key, self._problem, self._settings = evaluate, key, problem, settings
        self._known: dict[str, Measurement] = {}
        self._deviation = 0.0
        self.used, self.tries = 0, 1  # `tries` is the number of evaluations that one measurement takes.

    async def calibrate(self, source: str, stored: float) -> Measurement:
        """Measure the winner. Unless each evaluation states its own noise, this also finds out how much scores vary."""
        if self._problem.is_timed or self._settings.noise.repeats > 1:
            return await self.measure(source)
        results = await self._repeat(source, _TRIES_FOR_NOISE)
        if all(result.score is not None for result in results) and {result.score for result in results} != {stored}:
            results += await self._repeat(source, _TRIES_FOR_ITS_SIZE - _TRIES_FOR_NOISE)
            scores = [result.score for result in results if result.score is not None]
            self._deviation = stdev(scores)
            self.tries = _TRIES_WHEN_NOISY if self._deviation > _ROUNDING * abs(scores[0]) else 1
        self._known[self._key(source)] = measured = self._summed_up(results)
        return measured

    def assume(self, source: str, measured: Measurement) -> None:
        """Take a measurement as given."""
        self._known[self._key(source)] = measured

    def are_alike(self, one: str, other: str) -> bool:
        """Whether two programs share one measurement."""
        return self._key(one) == self._key(other)

    def knows(self, source: str) -> bool:
        """Whether measuring this program would take no evaluation."""
        return self._key(source) in self._known

    async def measure(self, source: str, *, again: bool = False) -> Measurement:
        """A program's measurement, which is a fresh one with `again`."""
        if again or not self.knows(source):
            self._known[self._key(source)] = self._summed_up(await self._repeat(source, self.tries))
        return self._known[self._key(source)]

    def loss(self, measured: Measurement, reference: Measurement) -> float:
        """How much worse than the reference a measurement is. It is 0 within noise, and infinite for a failure."""
        assert reference.score is not None
        loss = self.shortfall(measured, reference)
        least = self._settings.timing.precision if self._problem.is_timed else _ROUNDING
        noise = max(math.hypot(measured.margin, reference.margin), least * abs(reference.score))
        return loss if abs(loss) > noise else 0

    def shortfall(self, measured: Measurement, reference: Measurement) -> float:
        """Like `loss`, but with the noise left in."""
        assert reference.score is not None
        return math.inf if measured.score is None else self._problem.goal.fitness(reference.score - measured.score)

    async def _repeat(self, source: str, times: int) -> list[Evaluation]:
        results: list[Evaluation] = []
        while len(results) < times and not (results and results[-1].score is None):
            self.used += 1
            results.append(await self._evaluate(source))
        return results

    def _summed_up(self, results: list[Evaluation]) -> Measurement:
        last = results[-1]
        if last.score is None:
            return Measurement(last.outcome.value, feedback=last.feedback)
        if self._problem.is_timed and "speedup_interval" in last.metrics:
            # The score itself is rounded to 1 within noise.
            power = 1 if self._problem.goal is Direction.MAXIMIZE else -1
            low, high = (end**power for end in last.metrics["speedup_interval"])
            return Measurement("ok", last.metrics["speedup"] ** power, abs(high - low) / 2)
        repeats = self._settings.noise.repeats
        deviation = last.metrics.get("score_sd", 0) if repeats > 1 else self._deviation
        margin = min(_STANDARD_ERRORS * (deviation / math.sqrt(repeats * len(results))), sys.float_info.max)
        return Measurement("ok", mean(result.score or 0.0 for result in results), margin)
