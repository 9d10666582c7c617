"""Recover a sum of four terms from data. The score is the RMS error over the spread of the truth."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "predict(x, y, z)", "x", "import math\n"
_TERMS = ("{a}", "{a} ** 2", "{a} * {b}", "abs({a})", "math.sin({a})", "math.cos({a})")
_POINTS = 100


def description(member: int) -> str:
    return (
        "Predict a quantity from the floats x, y and z. It is a sum of a few terms, which may use products, squares, "
        "abs, math.sin and math.cos. The score is the error."
    )


def reference(member: int) -> str:
    """The formula that makes the member's data."""
    rng = Random(f"formulas/{member}")
    terms = [term.format(a=a, b=b) for term in rng.sample(_TERMS, 4) for a, b in [rng.sample("xyz", 2)]]
    return " + ".join(f"{rng.choice([-2, -1, -0.5, 0.5, 1, 2])} * {term}" for term in terms)


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=1)


def _error(program: Any, member: int, sample: int) -> float:
    x, y, z = np.random.default_rng([member, sample]).uniform(-2, 2, (3, _POINTS))
    truth = eval(reference(member), {"math": np, "x": x, "y": y, "z": z})
    guess = numbers(program.predict.map(x.tolist(), y.tolist(), z.tolist()), "the predictions", (_POINTS,))
    return float(np.sqrt(np.mean((guess.clip(-1e9, 1e9) - truth) ** 2)) / truth.std())
