"""Optimising the numeric literals of a new best program in the sandbox, with no model call."""

from collections.abc import Set
from dataclasses import replace
from random import Random

from skerry.evolve.advisors.base import Advisor, AdvisorContext
from skerry.evolve.operators.constants.fitting import MAX_EVALUATIONS, Fitter
from skerry.evolve.types import Direction, Evaluation, Program

_RADIUS = 0.25


class Tuning(Advisor):
    """Fits as the `constants` operator does, but uses no samples, and keeps only the best program that it finds."""

    name = "tuning"

    def __init__(self, evaluations: int, filename: str, direction: Direction) -> None:
        self._evaluations, self._fitter, self._direction = evaluations, Fitter(filename), direction
        self.state = {"tuned": 0}

    def forget_withdrawn(self, ids: Set[int]) -> None:
        if self.state["tuned"] in ids:
            self.state["tuned"] = 0

    async def consult(self, context: AdvisorContext) -> None:
        program = context.best
        if not program or program.id <= self.state["tuned"]:
            return
        trials, rng, left = _UnsampledTrials(context, program, self._direction), Random(program.id), self._evaluations
        while left:
            trials.remaining = allowed = min(left, MAX_EVALUATIONS)
            await self._fitter.fit(trials.best, trials, _RADIUS * rng.uniform(0.5, 1.5), rng)
            if trials.remaining == allowed:
                break
            left -= allowed - trials.remaining
        self.state["tuned"] = program.id
        if trials.result:
            await context.adopt(trials.best.source, trials.result, program, "tune")
            if context.best and context.best.source == trials.best.source:
                self.state["tuned"] = context.best.id


class _UnsampledTrials:
    """Scores programs without storing them, and remembers the best."""

    def __init__(self, context: AdvisorContext, program: Program, direction: Direction) -> None:
        self._context, self._parent, self._direction = context, program, direction
        self.best, self.remaining = program, 0
        self.result: Evaluation | None = None

    async def fitness(self, source: str) -> float | None:
        self.remaining -= 1
        result = await self._context.try_out(source, self._parent)
        if result.score is None:
            return None
        if (fitness := self._direction.fitness(result.score)) > self.best.fitness:
            self.best, self.result = replace(self.best, source=source, fitness=fitness), result
        return fitness
