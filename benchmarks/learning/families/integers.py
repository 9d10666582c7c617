"""Recover an integer function that adds up four bit operations. The score is the mean error over the truth's spread."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "combine(a, b, c)", "a", ""
_TERMS = ("{a} & {b}", "{a} | {b}", "{a} ^ {b}", "{a} >> 1", "{a} << 1", "{a} & 15", "{a} % 10")
_POINTS = 128


def description(member: int) -> str:
    return (
        "Compute an integer from the integers a, b and c, which are from 0 to 31. It is a sum of a few terms, which "
        "may use &, |, ^, >>, << and %. The score is the error."
    )


def reference(member: int) -> str:
    """The function that makes the member's data."""
    rng = Random(f"integers/{member}")
    terms = [term.format(a=a, b=b) for term in rng.sample(_TERMS, 4) for a, b in [rng.sample("abc", 2)]]
    return " ".join(f"{rng.choice('+-')} ({term})" for term in terms)


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=1)


def _error(program: Any, member: int, sample: int) -> float:
    a, b, c = np.random.default_rng([member, sample, 3]).integers(0, 32, (3, _POINTS))
    truth = eval(reference(member), {"a": a, "b": b, "c": c})
    guess = numbers(program.combine.map(a.tolist(), b.tolist(), c.tolist()), "the results", (_POINTS,))
    return float(np.abs(guess.clip(-1e9, 1e9) - truth).mean() / truth.std())
