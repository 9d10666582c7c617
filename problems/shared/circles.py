"""Circles in the unit square, checked in rational arithmetic with no tolerance."""

import math
from fractions import Fraction
from itertools import combinations
from typing import Any

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers


def evaluate(program: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Score the circles that the program's `pack` returns, and keep them as the solution."""
    circles = program.pack(parameters["circles"])
    return {"score": verify(circles, parameters), "solution": circles}


def verify(solution: Any, parameters: dict[str, Any]) -> float:
    """Return the sum of the radii, or raise Invalid if a circle leaves the square or overlaps another."""
    rows = numbers(solution, "the circles (x, y, r)", (parameters["circles"], 3), finite=True)
    circles = [tuple(map(Fraction, row)) for row in rows.tolist()]
    for index, (x, y, r) in enumerate(circles):
        if r < 0:
            raise Invalid(f"circle {index} has a negative radius")
        if r > min(x, y, 1 - x, 1 - y):
            raise Invalid(f"circle {index} reaches outside the square")
    for (first, (x1, y1, r1)), (second, (x2, y2, r2)) in combinations(enumerate(circles), 2):
        squared = (x1 - x2) ** 2 + (y1 - y2) ** 2
        if (excess := (r1 + r2) ** 2 - squared) > 0:
            depth = excess / (r1 + r2 + Fraction(math.sqrt(squared)))
            raise Invalid(f"circles {first} and {second} overlap by {float(depth):.2g}")
    return float(sum(r for _, _, r in circles))


def draw(solution: list[list[float]]) -> str:
    """Draw the circles, given as rows of (x, y, r), inside the unit square."""
    shapes = [svg.circle(x, y, r, 0.25) for x, y, r in solution]
    return svg.picture([svg.frame(), *shapes], f"{len(solution)} circles")
