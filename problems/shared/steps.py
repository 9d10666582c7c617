"""Problems whose construction is a step function: the autocorrelation inequalities, and Erdős's overlap."""

from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import exact, svg
from skerry.problems.shared.checks import REPAIRABLE, numbers


def evaluator_for(verify: Callable[[Any], float]) -> Callable[..., dict[str, Any]]:
    """Make an `evaluate` function that passes the parent's heights to `construct` and scores with `verify`."""

    def evaluate(program: Any, start: list[float] | None) -> dict[str, Any]:
        heights = program.construct(None if start is None else np.array(start))
        return {"score": verify(heights), "steps": len(heights), "solution": np.asarray(heights, float)}

    return evaluate


def draw(solution: list[float]) -> str:
    """Plot the heights as a step function, with the number of steps as the caption."""
    return svg.steps(solution, f"{len(solution):,} steps")


def first_inequality(solution: Any) -> float:
    """Compute max(f * f) / (integral of f)^2 for a non-negative step function f on [-1/4, 1/4]."""
    scale, products = _self_convolution(solution, signed=False)
    return float(scale * max(products))


def second_inequality(solution: Any) -> float:
    """Compute the squared L2 norm of f * f over the product of its L1 and maximum norms, for non-negative f."""
    _, products = _self_convolution(solution, signed=False)
    squares = sum(left * left + left * right + right * right for left, right in pairwise([0, *products, 0]))
    return squares / (3 * sum(products) * max(products))


def third_inequality(solution: Any) -> float:
    """Compute |max(f * f)| / (integral of f)^2 for a step function f on [-1/4, 1/4] that may be negative."""
    scale, products = _self_convolution(solution, signed=True)
    return float(scale * abs(max(products)))


def third_inequality_absolute(solution: Any) -> float:
    """Compute max|f * f| / (integral of f)^2, the variant in which negative peaks count as well."""
    scale, products = _self_convolution(solution, signed=True)
    return float(scale * max(map(abs, products)))


def minimum_overlap(solution: Any) -> float:
    """Compute the largest overlap of h with a shift of 1 - h, for a step function h from [0, 2] to [0, 1].

    The integral of h must be 1. A miss as small as a rounding error is repaired before the overlap is computed.
    """
    heights, one = _heights(solution), 1 << exact.BITS
    if heights.min() < 0 or heights.max() > 1:
        raise Invalid("every height must lie between 0 and 1")
    units = exact.as_integers(heights).tolist()
    missing = len(units) * one // 2 - sum(units)
    if abs(missing) > REPAIRABLE * one:
        raise Invalid(f"the heights must sum to half their number, and miss it by {missing / one:.3g}")
    for index, height in enumerate(units):  # floats rarely hit the sum, so the remainder goes where there is room
        units[index] = min(one, max(0, height + missing))
        missing -= units[index] - height
    repaired = np.array(units)
    return 2 * max(exact.convolve(repaired, one - repaired[::-1])) / (len(units) * one * one)


def _self_convolution(solution: Any, *, signed: bool) -> tuple[Fraction, list[int]]:
    """Return the factor 2n / (sum of the heights)^2, and the exact convolution of the heights with themselves."""
    heights = _heights(solution)
    if not signed and heights.min() < 0:
        raise Invalid("no height may be negative")
    _, exponent = np.frexp(np.abs(heights).max())
    units = exact.as_integers(np.ldexp(heights, -exponent))
    if not (total := sum(units.tolist())):
        raise Invalid("the heights must not sum to 0")
    return Fraction(2 * len(units), total * total), exact.convolve(units, units)


def _heights(solution: Any) -> np.ndarray:
    heights = numbers(solution, "the heights", (None,), finite=True)
    if not 0 < len(heights) <= exact.MAX_STEPS:
        raise Invalid(f"there must be 1 to {exact.MAX_STEPS:,} heights")
    return heights
