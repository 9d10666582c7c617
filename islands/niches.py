"""Which niche a program belongs to."""

import re
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from skerry.evolve.config.settings import Islands
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.types import Program

_CLUSTER_SIZE = 8
_FEATURES: dict[str, Callable[[Program], float]] = {
    "length": lambda program: len(program.source),
    "lines": lambda program: program.source.count("\n"),
    "variety": lambda program: len(set(re.findall(r"\w+", program.source))),
    "score": lambda program: program.score,
}


class Grid:
    """MAP-Elites cells. Each axis spans the values seen so far."""

    def __init__(self, features: Sequence[str], bins: int) -> None:
        self._features, self._bins = features, bins
        self._ranges: dict[str, tuple[float, float]] = {}

    def __call__(self, program: Program) -> tuple[int, ...]:
        return tuple(self._bin(name, program) for name in self._features)

    def _bin(self, name: str, program: Program) -> int:
        value = program.metrics.get(name, _FEATURES[name](program) if name in _FEATURES else None)
        if not isinstance(value, int | float):
            if program.island is None:
                known = suggestion(name, [*_FEATURES, *program.metrics])
                raise InputError(f"islands.features names {name}, which is not a number for the seed. {known}")
            return 0
        low, high = self._ranges.get(name, (value, value))
        low, high = self._ranges[name] = min(low, value), max(high, value)
        return (
            min(self._bins - 1, int(self._bins * ((value / 2 - low / 2) / (high / 2 - low / 2)))) if high > low else 0
        )


def make_niches(settings: Islands) -> tuple[Callable[[Program], Hashable], int]:
    """The function that names a program's niche, and how many programs a niche holds."""
    if settings.niches == "grid":
        return Grid(settings.features, settings.bins), 1
    return attrgetter({"signature": "signature", "score": "score", "none": "id"}[settings.niches]), _CLUSTER_SIZE
