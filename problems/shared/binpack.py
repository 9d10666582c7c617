"""Online bin packing. The program sees one item at a time, so it cannot look ahead."""

import json
import math
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers


class Instance(NamedTuple):
    """The capacity that all bins share, and the sizes of the items in their order of arrival."""

    capacity: float
    items: list[float]


def evaluate(program: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Score a priority function by the bins that it uses beyond the lower bound, in percent."""
    path = parameters.get("instances")
    instances = _load(Path(path)) if path else _generate(parameters["kind"], 5, seed=0)
    loads = [pack(program, instance) for instance in instances]
    return {
        "score": _excess(instances, loads),
        "signature": [len(bins) for bins in loads],
        "solution": np.sort(loads[0] / instances[0].capacity)[:: -1 - len(loads[0]) // 250].round(2),
    }


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    """Compute the same score on generated instances that the search never sees."""
    instances = _generate(parameters["kind"], 20 if parameters["kind"] == "or" else 5, seed=1)
    return _excess(instances, [pack(program, instance) for instance in instances])


def draw(solution: list[float]) -> str:
    """Plot how full the bins of the first instance are, from the emptiest to the fullest."""
    return svg.steps(solution, "how full each bin of the first instance is")


def pack(program: Any, instance: Instance) -> np.ndarray:
    """Put each item in the bin that fits it with the highest priority, and return the loads of the used bins.

    There are as many bins as items, and the program may choose an empty one at any time.
    """
    room = np.full(len(instance.items), float(instance.capacity))
    exact = [_decimal(instance.capacity)] * len(room)  # Subtracting floats would lose the fits that are exact.
    for item in instance.items:
        (fitting,) = (room >= item).nonzero()
        priorities = numbers(program.priority(item, room[fitting]), "the priorities", fitting.shape)
        chosen = fitting[priorities.argmax()]
        exact[chosen] -= _decimal(item)
        room[chosen] = float(exact[chosen])
    loads: np.ndarray = instance.capacity - room[room < instance.capacity]
    return loads


def _excess(instances: Sequence[Instance], loads: Sequence[np.ndarray]) -> float:
    """Compute by how many percent the number of bins exceeds the lower bound."""
    bound = fmean(math.ceil(sum(map(_decimal, items)) / _decimal(capacity)) for capacity, items in instances)
    return 100 * (fmean(map(len, loads)) / bound - 1)


def _decimal(size: float) -> Decimal:
    """Return the size as it was written. Digits past the 15th are rounding error, as in `3 * 0.1`."""
    return Decimal(f"{size:.15g}")


def _generate(kind: str, count: int, seed: int) -> list[Instance]:
    rng = np.random.default_rng(seed)
    if kind == "or":
        return [Instance(150, rng.integers(20, 101, 500).astype(float).tolist()) for _ in range(count)]
    if kind == "weibull":
        return [Instance(100, (45 * rng.weibull(3, 5000)).round().clip(1, 100).tolist()) for _ in range(count)]
    raise ValueError(f'parameters.kind is {kind!r}, and must be "or" or "weibull"')


def _load(path: Path) -> list[Instance]:
    try:
        rows = [[row["capacity"], *row["items"]] for row in json.loads(path.read_bytes())]
        sizes = [[float(_decimal(float(size))) for size in row] for row in rows]
        instances = [Instance(capacity, items) for capacity, *items in sizes]
    except (ValueError, KeyError, TypeError, OverflowError):
        instances = []
    if not instances or not all(
        items and all(0 < item <= room < math.inf for item in items) for room, items in instances
    ):
        raise ValueError(f'{path} must be a JSON list of {{"capacity": C, "items": [sizes from above 0 to C]}}')
    return instances
