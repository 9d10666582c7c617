"""Random draws over ranks and programs."""

import math
from collections.abc import Callable, Sequence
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
    """One of several programs that behave alike, a short one more likely."""
    shortest = min(len(program.source) for program in programs)
    weights = [math.exp((1 - len(program.source) / shortest) / _LENGTH_SCALE) for program in programs]
    return rng.choices(programs, weights)[0]


def decreasing_rank(rng: Random, size: int, weight: Callable[[int], float]) -> int:
    """A rank with probability proportional to a weight that never rises, from O(log size) of the weights.

    Blocks of doubling width bound the weights from above, and rejection makes the draw exact.
    """
    blocks = [range(2**power - 1, min(size, 2 ** (power + 1) - 1)) for power in range(size.bit_length())]
    bounds = [len(block) * weight(block.start) for block in blocks]
    while True:
        (block,) = rng.choices(blocks, bounds)
        rank = rng.choice(block)
        if rng.random() * weight(block.start) < weight(rank):
            return rank
