"""CoCoEvo's fitness of programs and of tests, and CURE's reward. A table has a row of verdicts for each program."""

import math
from collections.abc import Sequence
from statistics import fmean

from skerry.evolve.search.pareto import dominates

Table = Sequence[Sequence[bool]]


def program_fitness(verdicts: Sequence[bool], table: Table) -> float:
    """The share of the tests passed, times the root of the share of the programs that pass just the same ones."""
    if not verdicts:
        return 0.0
    agreeing = max(1, sum(list(row) == list(verdicts) for row in table))
    return math.sqrt(agreeing / max(1, len(table))) * fmean(verdicts)


def select_tests(table: Table, count: int) -> list[int]:
    """The columns of the tests to keep: whole Pareto layers up to `count`, without those of low confidence."""
    weights = [program_fitness(row, table) for row in table]
    columns = list(zip(*table, strict=True))
    if not any(weights):
        return []
    points = [(fmean(column, weights), _entropy(fmean(column))) for column in columns]
    layers = [sum(dominates(other, point) for other in points) for point in points]
    last = sorted(layers)[:count][-1]
    # Among tests that are all right, the mean alone would drop just those that tell programs apart.
    bar = min(0.5, fmean(confidence for confidence, _ in points)) - 1e-9
    return [index for index, layer in enumerate(layers) if layer <= last and points[index][0] >= bar]


def cure_reward(passed: Sequence[bool], correct: Sequence[bool]) -> float:
    """What a test earns, given which programs pass it and which are correct. At least one must be.

    If all correct programs pass, it earns the share of the others that it rejects. Otherwise it loses the share
    that it accepts.
    """
    is_right = all(verdict for verdict, is_correct in zip(passed, correct, strict=True) if is_correct)
    if not (incorrect := [verdict for verdict, is_correct in zip(passed, correct, strict=True) if not is_correct]):
        return 1.0 if is_right else -1.0
    return is_right - fmean(incorrect)


def _entropy(share: float) -> float:
    return -sum(part * math.log2(part) for part in (share, 1 - share) if part)
