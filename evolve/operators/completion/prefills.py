"""Where a small model takes over from a parent, and which of those places the latest groups have tried."""

from collections import deque
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from skerry.evolve.operators.completion.functions import Function, closed, extends_result, functions_of

REMEMBERED = 32


class Prefill(NamedTuple):
    """The start of a reply. One that continues holds some of the function's body."""

    function: Function
    text: str
    continues: bool


def draw_prefill(source: str, rng: Random, *, continuing: bool) -> Prefill | None:
    """A prefill for one of the program's functions, or None if it has none."""
    if not (functions := functions_of(source)):
        return None
    function = rng.choice(functions)
    if continuing and function.cuts:
        return Prefill(function, function.continuation(rng), True)
    return Prefill(function, function.prefill(), False)


class TriedPrefills:
    """A second group that goes on from the same expression mostly repeats the first."""

    def __init__(self, prefills: Iterable[str] = ()) -> None:
        self._recent = deque(map(_unordered, prefills), REMEMBERED)

    def add(self, prefill: str) -> None:
        """Note that a group has gone on from this prefill."""
        self._recent.append(_unordered(prefill))

    def __contains__(self, prefill: str) -> bool:
        return extends_result(prefill) and _unordered(prefill) in self._recent


def _unordered(prefill: str) -> tuple[str, ...]:
    """Equal for prefills that differ only in the order of the terms that they return."""
    match functions_of(closed(prefill)) if extends_result(prefill) else []:
        case [function] if function.result and function.terms:
            return (function.prefill(function.result), *sorted(function.terms))
    return (prefill,)
