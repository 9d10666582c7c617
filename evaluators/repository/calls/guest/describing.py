"""Turning any value into plain data that can be compared outside the sandbox.

A number, a text, a truth value and None stand for themselves. Anything else is `[kind, parts]`, where the parts are a
list, or for an object a dict of its attributes.
"""

import json
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from contextlib import suppress
from enum import Enum
from itertools import chain, islice
from types import ModuleType
from typing import Any

from . import project

_SIMPLE = {type(None), bool, int, float, str}
_MAX_DEPTH, _MAX_ITEMS, _MAX_OBJECTS = 120, 200_000, 100_000
_BY_REPR = ("datetime", "decimal", "fractions", "pathlib", "re", "uuid", "ipaddress", "zoneinfo")
_OPAQUE = ("_io", "_thread", "threading", "contextlib", "logging", "socket", "weakref", "functools", "operator")


class Describer:
    """Describes the values of one call. A mutable value that it meets again is described by where it first was."""

    def __init__(self, known: Iterable[Any] = ()) -> None:
        self._places: dict[int, tuple[int, Any]] = {id(value): (-1, value) for value in known}

    def __call__(self, value: Any, place: int = 0, depth: int = 0) -> Any:
        kind: Any = type(value)
        if kind in _SIMPLE:
            return value
        if depth > _MAX_DEPTH or len(self._places) > _MAX_OBJECTS:
            return ["...", []]
        if id(value) in self._places:
            return ["same", [self._places[id(value)][0]]]
        if kind.__hash__ in (None, object.__hash__) and not callable(value):
            self._places[id(value)] = place, value
        name, parts = _taken_apart(value)
        if name is None:
            return parts
        if isinstance(parts, dict):
            # A place must not move when a class gains an attribute, so it follows from the attribute's name.
            return [name, {key: self(parts[key], zlib.crc32(key.encode(), place), depth + 1) for key in parts}]
        if not _SIMPLE.issuperset(map(type, parts)):
            parts = [self(part, (place * 31 + at + 1) % 2**32, depth + 1) for at, part in enumerate(parts)]
        return [name, sorted(parts, key=json.dumps) if name == "set" else parts]


def _taken_apart(value: Any) -> tuple[str | None, Any]:
    """Give a value's kind and its parts, or None and a simple value that equals it."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if kind is list or kind is tuple:
        return kind.__name__, list(value)
    if issubclass(kind, Enum) or library in _BY_REPR or kind in (range, slice):
        return "repr", [repr(value)]
    if library in ("numpy", "pandas", "scipy", "torch") and (parts := _numeric(value, library)):
        return parts
    for simple in (int, float, str):
        if issubclass(kind, simple):
            return None, simple.__getnewargs__(value)[0]
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return "bytes", [bytes(value).decode("latin-1")]
    if issubclass(kind, complex):
        return "complex", [value.real, value.imag]
    if issubclass(kind, (list, tuple, deque)):
        return next(base.__name__ for base in (list, tuple, deque) if issubclass(kind, base)), list(value)
    if not project.open_classes(kind):
        if issubclass(kind, Mapping):
            return "dict", list(chain.from_iterable(value.items()))
        if issubclass(kind, MappingView) or library == "array":
            return kind.__name__, list(value)
        if issubclass(kind, Set):
            return "set", list(value)
    if issubclass(kind, (type, ModuleType)):
        return "repr", [value.__name__]
    if issubclass(kind, BaseException):
        return kind.__name__, [str(value)]
    if kind.__name__ in ("StringIO", "BytesIO") and not value.closed:
        return kind.__name__, [value.getvalue()]
    if library in _OPAQUE or library == "builtins" or issubclass(kind, Iterator):
        return "repr", [
            "<function>" if callable(value) else "<iterator>" if isinstance(value, Iterator) else "<object>"
        ]
    return project.name_of(kind), _state_of(value)


def _numeric(value: Any, library: str) -> tuple[str | None, Any] | None:
    if library == "pandas" and hasattr(value, "axes"):
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
        parts = [axis.tolist() for axis in value.axes] + [[str(one.dtype), one.tolist()] for one in columns]
        return type(value).__name__, parts
    if library == "pandas" and not hasattr(value, "shape"):
        return "repr", [repr(value)]
    array = value.toarray() if hasattr(value, "toarray") else value
    if not hasattr(array, "tolist") or not hasattr(array, "shape"):
        return None
    if not array.shape and "float32" not in str(array.dtype):
        return _taken_apart(item) if type(item := array.tolist()) not in _SIMPLE else (None, item)
    items = (array.reshape(-1) if hasattr(array, "reshape") else array)[:_MAX_ITEMS].tolist()
    return f"{'text' if str(array.dtype).startswith('<U') else array.dtype} array {tuple(array.shape)}", items


def _state_of(value: Any) -> dict[str, Any]:
    """All attributes of a frozen class count, since frozen code reads them. Of an editable one, only what it shows."""
    kind, attributes = type(value), project.attributes_of(value)
    if not project.open_classes(kind):
        with suppress(Exception):
            attributes = attributes or {"state": value.__reduce_ex__(2)[1:3]}
        return {name: attributes[name] for name in sorted(attributes, key=lambda name: (name[0] == "_", name))}
    shown = {name: attributes[name] for name in sorted(attributes) if name[0] != "_"}
    if len(shown) < len(attributes):
        for name in _properties(kind):
            with suppress(Exception):
                shown[name] = getattr(value, name)
        with suppress(Exception):
            shown["list(self)"] = list(islice(value, min(len(value), _MAX_ITEMS)))
        with suppress(Exception):
            shown |= {"str(self)": str(value)} if len(shown) == 0 and _has_text(kind) else {}
    return shown


@project.cached
def _has_text(kind: Any) -> bool:
    """A `repr` often shows private state, so only `__str__` counts."""
    return kind.__str__ is not object.__str__


@project.cached
def _properties(kind: type) -> list[str]:
    return [name for name in dir(kind) if name[0] != "_" and isinstance(getattr(kind, name, None), property)]
