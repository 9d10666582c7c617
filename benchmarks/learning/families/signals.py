"""Recover a loop that sums up a list of readings. The score is the RMS error over the spread of the truth."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, IMPORTS = "wear(readings)", ""
START = "total = 0\nfor x in readings:\n    total += x\nreturn total"
_SIGNALS = 96


def description(member: int) -> str:
    return (
        "Estimate the wear of a machine from a list of floats, its readings. Each reading adds some wear, high ones "
        "add more, and the extreme readings matter too. The score is the error."
    )


def reference(member: int) -> str:
    """The loop that makes the member's data."""
    rng = Random(f"signals/{member}")
    return (
        f"total = 0\nfor x in readings:\n    total += abs(x)\n    if x > {rng.choice([0, 1])}:\n"
        f"        total += {rng.choice([1, 2])} * x\nreturn total + {rng.choice([2, 3])} * min(readings)"
    )


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=1)


def _error(program: Any, member: int, sample: int) -> float:
    rng, names = Random(f"signals/{member}/{sample}"), dict[str, Any]()
    signals = [[rng.uniform(-3, 3) for _ in range(rng.randint(4, 10))] for _ in range(_SIGNALS)]
    exec(f"def {SIGNATURE}:\n    " + reference(member).replace("\n", "\n    "), names)
    truth = np.array(list(map(names["wear"], signals)))
    guess = numbers(program.wear.map(signals), "the estimates", (_SIGNALS,))
    return float(np.sqrt(np.mean((guess.clip(-1e9, 1e9) - truth) ** 2)) / truth.std())
