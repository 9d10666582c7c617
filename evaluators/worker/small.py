"""Small stand-ins for a call's arguments. They warm a program up, and teach it nothing about the real ones."""

import copy
import dataclasses
import enum
from collections import deque
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from skerry.evaluators.sandbox.session import Reference

_SIZE = 3


class NoSmaller(Exception):
    """An argument cannot be made small, so a cache could learn from it."""


def small(value: Any, keeps_shapes: bool) -> Any:
    """Make a value of the same type with next to nothing in it. With `keeps_shapes`, arrays are made constant."""
    shrink = partial(small, keeps_shapes=keeps_shapes)
    if value is None or isinstance(value, bool | enum.Enum | Reference) or callable(value):
        return value
    if isinstance(value, int | np.integer):
        return _half(int(value)) if value >= 0 else -_half(-int(value))
    if isinstance(value, float | np.floating):
        return value / 2
    if isinstance(value, str | bytes):
        return value[: _half(len(value))]
    if isinstance(value, np.ndarray) and value.size and value.ndim and value.dtype.kind != "O":
        return np.full_like(value, value.flat[0]) if keeps_shapes else value[(slice(_SIZE),) * value.ndim].copy()
    if isinstance(value, tuple) and (hasattr(value, "_fields") or len(value) <= _SIZE):
        return tuple.__new__(type(value), map(shrink, value))
    if isinstance(value, list | tuple | set | frozenset | deque):
        return type(value)(map(shrink, islice(value, _half(len(value)))))
    if isinstance(value, dict):
        (table := value.copy()).clear()
        for key, item in islice(value.items(), _SIZE):
            table[key] = shrink(item)
        return table
    if dataclasses.is_dataclass(value):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, shrink(getattr(value, field.name)))
        return record
    if hasattr(value, "iloc"):
        return value.iloc[: _half(len(value))]
    raise NoSmaller


def _half(size: int) -> int:
    """Halve a size, but to no more than a few and never to nothing."""
    return min(_SIZE, (size + 1) // 2)
