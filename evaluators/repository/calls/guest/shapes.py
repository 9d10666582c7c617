"""Walking and resizing the arguments of a call. Nothing here changes a value that it is given."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from . import project
from .arguments import History, Pickler, Shared, Stream, loads
from .files import TemporaryPath

SMALL = 12
SCALARS = (bool, int, float, str, bytes)
_MAX_DEPTH = 12

Column = tuple[Any, ...]  # This is a value's place in the arguments, without its position in any list.


class Cycle(Exception):
    """A value holds itself, as a tree with links to parents does. A copy of a part would not fit the rest."""


def size_of(value: Any) -> int:
    """A container's length, or a count itself. It is -1 for anything else, such as a pair."""
    if type(value) is int:
        return abs(value)
    if isinstance(value, Stream):
        return len(value.items)
    is_table = type(value).__name__ in ("ndarray", "DataFrame", "Series") and value.ndim > 0
    is_sequence = type(value) is tuple and len(value) > 4 and len(set(map(type, value))) == 1
    return len(value) if is_table or is_sequence or type(value) in (list, dict, set, str, bytes) else -1


def is_sorted(values: list[Any]) -> bool:
    """Tell whether a list is in ascending order."""
    with suppress(TypeError, ValueError):
        return bool(values == sorted(values))
    return False


def is_square(rows: list[Any]) -> bool:
    """Tell whether a list is a table with as many columns as rows."""
    return all(isinstance(row, list | str) and len(row) == len(rows) for row in rows)


def taken(value: Any, indices: list[int], *, square: bool = False) -> Any:
    """The items of a container at these indices. For a count, it is their number."""
    if type(value) is int:
        return len(indices)
    if isinstance(value, Stream):
        return Stream(taken(value.items, indices))
    if type(value).__name__ == "ndarray":
        return value[indices][:, indices] if value.shape == (len(value),) * 2 else value[indices]
    if hasattr(value, "iloc"):
        return value.iloc[list(dict.fromkeys(indices))]
    items: list[Any] = list(value.items() if isinstance(value, dict) else value)
    items = [taken(items[at], indices) if square and type(value) is list else items[at] for at in indices]
    return "".join(items) if isinstance(value, str) else type(value)(items)


def children_of(node: Any) -> list[Any]:
    """List the objects of its own class that a node of a tree holds. Each is whole, and so keeps its invariants."""
    held = project.attributes_of(node).values()
    groups = (one.values() if type(one) is dict else one if type(one) in (list, tuple) else [one] for one in held)
    return [member for group in groups for member in group if isinstance(member, type(node))]


def is_small_tree(root: Any) -> bool:
    """Tell whether a tree has few enough nodes to be read in a message."""
    nodes = [root]
    for node in nodes:
        nodes += children_of(node)
        if len(nodes) > 3 * SMALL:
            return False
    return True


@dataclasses.dataclass
class Mapper:
    """Copies plain data and records, with `change` applied to each number, text and inner container.

    Any other object stays as it is, since it may have invariants.
    """

    change: Callable[[Any, Column], Any]
    constants: Mapping[int, str]
    _around: set[int] = dataclasses.field(default_factory=set)

    def __call__(self, value: Any, column: Column, depth: int = 0) -> Any:
        if type(value) in SCALARS:
            return self.change(value, column)
        if depth > _MAX_DEPTH or value is None or id(value) in self.constants:
            return value
        if id(value) in self._around:
            raise Cycle
        self._around.add(id(value))
        try:
            copied = self._copied(value, lambda item, *place: self(item, place, depth + 1), column)
        except Cycle:
            if depth:
                raise
            return value
        finally:
            self._around.remove(id(value))
        return self.change(copied, (*column, "size")) if depth and type(value) in (list, set, dict) else copied

    def _copied(self, value: Any, inner: Callable[..., Any], column: Column) -> Any:
        kind = type(value)
        if kind in (list, set) or (kind is tuple and size_of(value) >= 0):
            return kind(inner(item, *column, "*") for item in value)
        if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            return getattr(kind, "_make", tuple)(inner(item, *column, at) for at, item in enumerate(value))
        if kind is dict and len(column) > 1 and len(value) <= SMALL:  # Its keys are probably the names of fields.
            return {key: inner(item, "field", key) for key, item in value.items()}
        if kind is dict:
            return {inner(key, *column, "key"): inner(item, *column, "*") for key, item in value.items()}
        if kind is Stream:
            return Stream([inner(item, *column, "*") for item in value.items])
        if kind is History:
            origin = loads(value.calls[0], inert=True)
            origin = origin._replace(
                arguments=[inner(one, origin.target, at) for at, one in enumerate(origin.arguments)]
            )
            return dataclasses.replace(value, calls=[Pickler(self.constants).dumps(origin), *value.calls[1:]])
        if kind.__name__ == "ndarray" and value.dtype.kind in "biuf":
            changed = value.copy()
            with suppress(OverflowError):  # An unsigned array has no negative values.
                changed.flat = [inner(item, *column, "*") for item in value.ravel().tolist()] or 0
            return changed
        return _with_fields(value, inner)


def _with_fields(value: Any, inner: Callable[..., Any]) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{name: inner(getattr(value, name), kind, name) for name in names})
    fields = {} if callable(value) or kind in (Shared, TemporaryPath) else project.attributes_of(value)
    # An attribute that is no argument of the constructor may follow from the others, and a search tree has an order.
    if not fields or not fields.keys() <= _parameters(kind) or {"left", "right"} <= fields.keys():
        return value
    changed = copy.copy(value)
    for name, item in fields.items():
        object.__setattr__(changed, name, inner(item, kind, name))
    return changed


@project.cached
def _parameters(kind: type) -> set[str]:
    with suppress(ValueError):
        return set(inspect.signature(kind).parameters)
    return set()
