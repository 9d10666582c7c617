"""A program's changes to its arguments: copied back where the evaluator asks, and otherwise named as lost."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from skerry.evaluators.sandbox.changes import by_place
from skerry.evaluators.sandbox.session import LostChange, Reference, Session

_FIXED = (int, float, complex, str, bytes, frozenset, range, type(None))


def copy_back(session: Session, reply: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Apply the changes in the reply to a `call_in_place`, and return the call's result."""
    given = by_place(arguments, keywords)
    match reply:
        case [result, dict(changes)] if changes.keys() <= given.keys():
            for place, value in changes.items():
                if not _overwrite(given[place], value):
                    raise session.error(f"The program changed the type or the shape of {_argument(place)}.")
            return result
    raise session.error("The program interfered with a call.")


def describe_lost(changes: Iterable[LostChange]) -> str:
    """Say which calls changed an argument, and how an evaluator gets that change."""
    return "\n".join(
        f"`{change.function}` changed {_argument(change.place)}, which is a copy, so the evaluator did not see that. "
        f"An evaluator that wants the change calls `{change.function}.in_place(...)`."
        for change in changes
    )


def _argument(place: int | str) -> str:
    return f"its argument {place + 1}" if isinstance(place, int) else f"its argument `{place}`"


def _overwrite(old: Any, new: Any) -> bool:
    """Give `old` the contents of `new`, and tell whether it can hold them."""
    if isinstance(old, np.ndarray):
        if fits := isinstance(new, np.ndarray) and (new.shape, new.dtype) == (old.shape, old.dtype):
            old[...] = new
        return fits
    if isinstance(old, (*_FIXED, np.generic, bytearray, Reference)) or callable(old):
        return True  # These lie beside a changed item in a tuple.
    if type(new) is not type(old):
        return False
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_overwrite, old, new))
    if isinstance(old, list | deque):
        old.clear()
        old.extend(new)
    elif isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif dataclasses.is_dataclass(old):
        for field in dataclasses.fields(old):
            object.__setattr__(old, field.name, getattr(new, field.name))
    elif type(old).__module__.startswith(("pandas", "scipy.sparse")) and hasattr(old, "shape"):
        old.__dict__ = vars(new)
    return True
