"""Speed, timed here, where the program cannot touch the clock. Inputs are fresh, so nothing can be cached."""

import time
from statistics import median
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers

SIZE, CALLS = 2000, 5


def stage_edge_cases(program: Any) -> None:
    for values in ([], [1], [2, 2, 2], [3, 2, 1], [-5, 10**15, 0, -5, 7]):
        _timed(program, np.array(values, np.int64))


def evaluate(program: Any) -> dict[str, Any]:
    rng = np.random.default_rng()
    times = [_timed(program, rng.integers(-SIZE, SIZE, SIZE)) for _ in range(CALLS)]
    return {"score": median(times), "solution": times}


def holdout(program: Any) -> float:
    return _timed(program, np.random.default_rng().integers(-(10**9), 10**9, SIZE))


def draw(solution: list[float]) -> str:
    return svg.steps(solution, f"the time of each call, up to {max(solution):.3g} ms")


def _timed(program: Any, values: np.ndarray) -> float:
    began = time.perf_counter()
    answer = program.count_inversions(values)
    milliseconds = 1000 * (time.perf_counter() - began)
    if numbers(answer, "the count", ()) != np.triu(values[:, None] > values).sum():
        raise Invalid(f"the count is wrong for {values.tolist() if len(values) < 10 else 'a random array'}")
    return milliseconds
