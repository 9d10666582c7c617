"""A guide for guided local search, on uniform random points in the unit square."""

from statistics import fmean
from typing import Any

import numpy as np

from skerry.problems.shared import svg, tours
from skerry.problems.shared.checks import numbers

CITIES = 100


def evaluate(program: Any) -> dict[str, Any]:
    maps = instances(held_out=False)
    found = [_solve(program, points) for points in maps]
    lengths = [length for _, length in found]
    return {"score": fmean(lengths), "signature": lengths, "solution": maps[0][found[0][0]]}


def holdout(program: Any) -> float:
    return fmean(_solve(program, points)[1] for points in instances(held_out=True))


def draw(solution: list[list[float]]) -> str:
    dots = [svg.circle(x, y, 0.006) for x, y in solution]
    return svg.picture([svg.frame(), svg.line([*solution, solution[0]]), *dots], "the tour of the first instance")


def instances(*, held_out: bool) -> np.ndarray:
    return np.random.default_rng(int(held_out)).random((24 if held_out else 8, CITIES, 2))


def _solve(program: Any, points: np.ndarray) -> tuple[np.ndarray, float]:
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    tour = tours.guided_local_search(distances, numbers(program.heuristics(distances), "the guide", distances.shape))
    return tour, tours.length(distances, tour)
