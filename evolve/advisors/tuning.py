"""Optimising the numeric literals of a new best program in the sandbox, with no model call."""

from collections.abc import Set
from dataclasses import replace
from random import Random

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.operators.constants.fitting import MAX_EVALUATIONS, Fitter
from skerry.evolve.types import Direction, Evaluation, Program

_RADIUS = 0.25


class Tuning(Method):
    """Fits as the `constants` operator does, but uses no samples, and keeps only the best program that it finds."""

    name = "tuning"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._fitter = Fitter(setup.problem.filename)
        self.state = {"tuned": 0}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.advice.tuning)

    def on_rejection(self, ids: Set[int]) -> None:
        if self.state["tuned"] in ids:
            self.state["tuned"] = 0

    async def consult(self, loop: LoopView) -> None:
        program = loop.best
        if not program or program.id <= self.state["tuned"]:
            return
        trials, rng = _UnsampledTrials(loop, program, self.problem.goal), Random(program.id)
        left = self.settings.advice.tuning
        while left:
            trials.remaining = allowed = min(left, MAX_EVALUATIONS)
            await self._fitter.fit(trials.best, trials, _RADIUS * rng.uniform(0.5, 1.5), rng)
            if trials.remaining == allowed:
                break
            left -= allowed - trials.remaining
        self.state["tuned"] = program.id
        if trials.result:
            await loop.adopt(trials.best.source, trials.result, program, "tune")
            if loop.best and loop.best.source == trials.best.source:
                self.state["tuned"] = loop.best.id


class _UnsampledTrials:
    """Scores programs without storing them, and remembers the best."""

    def __init__(self, loop: LoopView, program: Program, direction: Direction) -> None:
        self._loop, self._parent, self._direction = loop, program, direction
        self.best, self.remaining = program, 0
        self.result: Evaluation | None = None

    async def fitness(self, source: str) -> float | None:
        self.remaining -= 1
        result = await self._loop.try_out(source, self._parent)
        if result.score is None:
            return None
        if (fitness := self._direction.fitness(result.score)) > self.best.fitness:
            self.best, self.result = replace(self.best, source=source, fitness=fitness), result
        return fitness
