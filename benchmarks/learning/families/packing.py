"""Fill a knapsack that has two limits, by a priority. The score is the share of all value that is left out."""

from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "priority(price, weight, volume, tax)", "price", "import math\n"
_INSTANCES, _ITEMS = 16, 30


def description(member: int) -> str:
    return (
        "Items go into a box in order of priority, the highest first, while they fit its limits on weight and volume. "
        "An item is worth price - tax. All are positive floats. The score is the worth left out."
    )


def reference(member: int) -> str:
    """The worth of an item for the share of the box that it takes."""
    by_weight, by_volume = _room(member)
    return f"(price - tax) / (weight / {by_weight:.2f} ** 2 + volume / {by_volume:.2f} ** 2)"


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _left_out(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _left_out(program, parameters["member"], sample=1)


def _room(member: int) -> np.ndarray:
    """The box's limits, as shares of the weight and the volume of all the items."""
    return np.random.default_rng(member).uniform(0.15, 0.35, 2)


def _left_out(program: Any, member: int, sample: int) -> float:
    rng, shape = np.random.default_rng([member, sample, 2]), (_INSTANCES, _ITEMS)
    weight, volume, tax, worth = rng.uniform(0.5, 10, (4, *shape))
    columns = [column.ravel().tolist() for column in (worth + tax, weight, volume, tax)]
    priorities = numbers(program.priority.map(*columns), "the priorities", (worth.size,)).reshape(shape)
    sizes = np.stack([weight, volume], axis=2)
    room, packed, boxes = sizes.sum(1) * _room(member), 0.0, np.arange(_INSTANCES)
    for items in np.argsort(-priorities, kind="stable").T:
        fits = (sizes[boxes, items] <= room).all(1)
        room -= sizes[boxes, items] * fits[:, None]
        packed += worth[boxes, items] @ fits
    return float(1 - packed / worth.sum())
