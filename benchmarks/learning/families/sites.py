"""Pick the best of several sites by a rating. The score is the regret, as a share of a random pick's."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "rating(people, rent, rivals, distance)", "people", "import math\n"
_TOWNS, _SITES = 64, 6


def description(member: int) -> str:
    return (
        "Rate a site for a shop. In each town the site with the highest rating is taken. Profit rises with people, "
        "and falls with rent, rivals and distance. All are positive floats. The score is the profit that is missed."
    )


def reference(member: int) -> str:
    """A site's true profit."""
    rng = Random(f"sites/{member}")
    return f"people / (1 + rivals) - {rng.choice([0.2, 0.3, 0.4])} * rent - {rng.choice([0.03, 0.05])} * distance ** 2"


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _regret(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _regret(program, parameters["member"], sample=1)


def _regret(program: Any, member: int, sample: int) -> float:
    columns = np.random.default_rng([member, sample, 4]).uniform(0.5, 8, (4, _TOWNS, _SITES))
    profit = eval(reference(member), dict(zip(("people", "rent", "rivals", "distance"), columns, strict=True)))
    rated = numbers(program.rating.map(*(one.ravel().tolist() for one in columns)), "the ratings", (profit.size,))
    taken, best = profit[np.arange(_TOWNS), rated.reshape(profit.shape).argmax(1)], profit.max(1)
    return float((best - taken).mean() / (best - profit.mean(1)).mean())
