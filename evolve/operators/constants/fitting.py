"""Fitting a program's literals within a budget of evaluations."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple, Protocol

from anyio import to_thread

from skerry.evolve.operators.constants.literals import Literal, literals_of, with_values
from skerry.evolve.operators.constants.optimiser import Point, next_point
from skerry.evolve.types import Program

# A quadratic model of n numbers needs 2n + 1 points before its first step, so a long program is fitted in parts.
MAX_EVALUATIONS, _EVALUATIONS_FOR_A_LITERAL = 32, 5
_DIGITS_BELOW_THE_STEP = 3
_PROMISE = {"real": 1.0, "either": 0.3, "integer": 0.1}


class Trials(Protocol):
    """Where a fit has its programs scored."""

    @property
    def remaining(self) -> int:
        """How many more evaluations it may have."""

    async def fitness(self, source: str) -> float | None:
        """The program's fitness, or None if it has none to give."""


class Axis(NamedTuple):
    """A literal that the optimiser moves, and how far one of its units takes it."""

    literal: Literal
    step: float
    whole: bool

    def value_at(self, coordinate: float) -> float:
        """The literal's value, with no more digits than the step calls for."""
        value = self.literal.value + coordinate * self.step
        if self.whole or not coordinate:
            return round(value) if self.whole else self.literal.value
        return round(value, _DIGITS_BELOW_THE_STEP - math.floor(math.log10(abs(self.step))))


class Fitter:
    """Fits a few literals at a time. It remembers which ones made no difference, and seldom tries those again."""

    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._futile: Counter[str] = Counter()

    def can_fit(self, program: Program) -> bool:
        """Whether the program's editable code has any number to change."""
        return bool(literals_of(program.source, self._filename))

    async def fit(self, program: Program, trials: Trials, radius: float, rng: Random) -> None:
        """Find literals that move the score, and optimise them. The first steps are `radius` times their values."""
        fit, axes = _Fit(program, trials), list[Axis]()
        wanted = max(1, trials.remaining // _EVALUATIONS_FOR_A_LITERAL)
        for literal in self._by_promise(program.source, rng):
            if len(axes) == wanted or trials.remaining <= _EVALUATIONS_FOR_A_LITERAL * len(axes) / 2:
                break
            if axis := await fit.probe(literal, radius * rng.choice((-1, 1))):
                axes.append(axis)
            else:
                self._futile[literal.context(program.source)] += 1
        if axes:
            await fit.optimise(axes)

    def _by_promise(self, source: str, rng: Random) -> list[Literal]:
        """Dividing exponential variates by weights gives a weighted shuffle."""

        def place(literal: Literal) -> float:
            return rng.expovariate(_PROMISE[literal.kind]) * (1 + self._futile[literal.context(source)]) ** 4

        return sorted(literals_of(source, self._filename), key=place)


class _Fit:
    """One fit's evaluations. The optimiser's first points are the probes, so they cost nothing again."""

    def __init__(self, program: Program, trials: Trials) -> None:
        self._program, self._trials = program, trials
        self._fitnesses: dict[str, float | None] = {program.source: program.fitness}

    async def probe(self, literal: Literal, radius: float) -> Axis | None:
        """An axis along which the program still runs and its score changes, if there is one."""
        for axis in _axes_for(literal, radius):
            if (fitness := await self._fitness_at([axis], (1.0,))) is not None:
                return axis if fitness != self._program.fitness else None
        return None

    async def optimise(self, axes: Sequence[Axis]) -> None:
        start = self._program.fitness
        scale = max(abs(fitness / 2 - start / 2) for fitness in self._fitnesses.values() if fitness is not None) or 1
        losses: dict[Point, float] = {}
        while self._trials.remaining and (point := await to_thread.run_sync(next_point, losses, len(axes))):
            fitness = await self._fitness_at(axes, point)
            # An infinite loss for a failure would ruin the optimiser's quadratic model.
            losses[point] = max(losses.values()) + 1 if fitness is None else (start / 2 - fitness / 2) / scale

    async def _fitness_at(self, axes: Sequence[Axis], point: Point) -> float | None:
        values = {axis.literal: axis.value_at(at) for axis, at in zip(axes, point, strict=True)}
        source = with_values(self._program.source, values)
        if source not in self._fitnesses and self._trials.remaining:
            self._fitnesses[source] = await self._trials.fitness(source)
        return self._fitnesses.get(source)


def _axes_for(literal: Literal, radius: float) -> Iterator[Axis]:
    """The ways to move a literal, each for when the one before breaks the program."""
    step = radius * max(abs(literal.value), 1e-300) if literal.value else radius
    whole_step = math.copysign(max(1, round(abs(step))), step)
    if literal.kind != "integer":
        yield Axis(literal, step, whole=False)
    if literal.kind == "real":
        yield Axis(literal, -step, whole=False)
    else:
        yield Axis(literal, whole_step, whole=True)
        yield Axis(literal, -whole_step, whole=True)
