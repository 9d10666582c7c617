"""Recover a tariff that has surcharges and a discount. The score is the mean error over the spread of the fares."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "fare(miles, bags, hour, age)", "price = miles\nreturn price", ""
_TRIPS = 128


def description(member: int) -> str:
    return (
        "Compute the fare of a trip from the integers miles, bags, hour and age. It grows with the miles. There are "
        "charges for bags and for late hours, and the old get a discount. The score is the error."
    )


def reference(member: int) -> str:
    """The member's tariff."""
    rng = Random(f"fares/{member}")
    return (
        f"price = {rng.choice([2, 3])} * miles + {rng.choice([3, 4, 5])} * bags\n"
        f"if hour > {rng.choice([12, 16, 18])}:\n    price += {rng.choice([10, 15])}\n"
        f"if age > {rng.choice([50, 60])}:\n    price *= 0.5\nreturn price"
    )


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=1)


def _error(program: Any, member: int, sample: int) -> float:
    columns = np.random.default_rng([member, sample, 5]).integers([1, 0, 0, 10], [16, 5, 24, 90], (_TRIPS, 4)).T
    names: dict[str, Any] = {}
    exec(f"def {SIGNATURE}:\n    " + reference(member).replace("\n", "\n    "), names)
    truth = np.array(list(map(names["fare"], *columns.tolist())))
    guess = numbers(program.fare.map(*columns.tolist()), "the fares", (_TRIPS,))
    return float(np.abs(guess.clip(-1e9, 1e9) - truth).mean() / truth.std())
