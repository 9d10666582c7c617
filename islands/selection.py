"""Selection rules. Neither depends on the scale of the scores."""

import math
from collections.abc import Sequence
from random import Random

from skerry.evolve.types import Program

_LENGTH_SCALE = 0.1  # a program this much longer than the shortest is drawn 1/e as often


def boltzmann_rank(rng: Random, size: int, temperature: float) -> int:
    """A rank r below `size`, with probability proportional to exp(-r / (temperature * sqrt(size))).

    That is a truncated geometric distribution, so one draw inverts it in constant time.
    """
    scale = temperature * math.sqrt(size)
    return min(size - 1, int(-scale * math.log1p(rng.random() * math.expm1(-size / scale))))


def favour_short(rng: Random, programs: Sequence[Program]) -> Program:
    shortest = min(len(program.source) for program in programs)
    weights = [math.exp((1 - len(program.source) / shortest) / _LENGTH_SCALE) for program in programs]
    return rng.choices(programs, weights)[0]
