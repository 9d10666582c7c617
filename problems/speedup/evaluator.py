"""Speed, timed against the seed. Each run has a fresh sandbox and fresh inputs, so nothing can be cached."""

import time
from statistics import median
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared.checks import numbers

SIZE, CALLS = 2000, 3


def evaluate(program: Any) -> None:
    for values in ([], [1], [2, 2, 2], [3, 2, 1], [-5, 10**15, 0, -5, 7]):
        _check(array := np.array(values, np.int64), program.count_inversions(array))


def workload(program: Any, rng: np.random.Generator) -> None:
    for values in rng.integers(-SIZE, SIZE, (CALLS, SIZE)):
        _check(values, program.count_inversions(values))


def holdout(program: Any) -> float:
    """The milliseconds for one call, on a much wider range of values."""
    times = []
    for values in np.random.default_rng().integers(-(10**9), 10**9, (2 * CALLS + 1, SIZE)):
        began = time.perf_counter()
        answer = program.count_inversions(values)
        times.append(1000 * (time.perf_counter() - began))
        _check(values, answer)
    return median(times)


def _check(values: np.ndarray, answer: Any) -> None:
    if numbers(answer, "the count", ()) != np.triu(values[:, None] > values).sum():
        raise Invalid(f"the count is wrong for {values.tolist() if len(values) < 10 else 'a random array'}")
