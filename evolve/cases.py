"""A program's score on each named test case."""

import math
from array import array
from collections.abc import ItemsView, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

MAX_CASES = 10_000


class Cases(Mapping[str, float | None]):
    """A read-only table of scores, with None for a case that failed.

    A population holds thousands of these, so tables with the same names share them, and a score takes eight bytes.
    """

    def __init__(self, scores: Mapping[str, float | None]) -> None:
        self._positions = _positions_of(tuple(scores))
        self._scores = array("d", [math.nan if score is None else score for score in scores.values()])

    def __getitem__(self, name: str) -> float | None:
        return None if math.isnan(score := self._scores[self._positions[name]]) else score

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return repr(dict(self))

    def items(self) -> ItemsView[str, float | None]:
        """The names and scores, several times sooner than by looking up each name."""
        pairs = zip(self._positions, self._scores, strict=True)
        return {name: None if math.isnan(score) else score for name, score in pairs}.items()


class WeakCase(NamedTuple):
    """A case on which a program does badly. It has a `best` if another program does better there."""

    name: str
    score: float | None
    best: float | None


@lru_cache(16)
def _positions_of(names: tuple[str, ...]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names)}
