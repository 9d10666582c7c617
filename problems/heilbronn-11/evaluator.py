"""Heilbronn's problem in a triangle, in rational arithmetic."""

import math
from fractions import Fraction
from itertools import combinations
from typing import Any

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import REPAIRABLE, numbers

POINTS = 11
ROOT_3 = Fraction(math.isqrt(3 * 10**80), 10**40)  # from below, so that what passes is inside
Point = tuple[Fraction, Fraction]


def evaluate(program: Any) -> dict[str, Any]:
    points = program.place(POINTS)
    return {"score": verify(points), "solution": points}


def verify(solution: Any) -> float:
    return float(_area(_smallest_triangle(solution)) / (ROOT_3 / 4))


def draw(solution: list[list[float]]) -> str:
    corners = [(float(x), float(y)) for x, y in _smallest_triangle(solution)]
    outline = svg.line([(0, 0), (1, 0), (0.5, 0.75**0.5), (0, 0)], svg.FAINT)
    dots = [svg.circle(x, y, 0.012) for x, y in solution]
    return svg.picture([outline, svg.line([*corners, corners[0]]), *dots], "the points, and a smallest triangle")


def _smallest_triangle(solution: Any) -> tuple[Point, ...]:
    rows = numbers(solution, "the points (x, y)", (POINTS, 2)).tolist()
    points = [_inside(index, Fraction(x), Fraction(y)) for index, (x, y) in enumerate(rows)]
    return min(combinations(points, 3), key=_area)


def _inside(index: int, x: Fraction, y: Fraction) -> Point:
    """No float lies exactly on a slanted edge, so a point that rounding put outside is moved in."""
    across = min(max(x, Fraction(0)), Fraction(1))
    up = min(max(y, Fraction(0)), ROOT_3 * min(across, 1 - across))
    if max(abs(x - across), abs(y - up)) > REPAIRABLE:
        raise Invalid(f"point {index} is outside the triangle")
    return across, up


def _area(corners: tuple[Point, ...]) -> Fraction:
    (ax, ay), (bx, by), (cx, cy) = corners
    return abs((bx - ax) * (cy - ay) - (cx - ax) * (by - ay)) / 2
