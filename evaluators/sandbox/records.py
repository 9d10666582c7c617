"""Dataclasses, namedtuples and enums on the wire. The other side makes a class from the names alone."""

import dataclasses
import enum
import inspect
import sys
import unicodedata
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import msgpack

from skerry.evaluators.sandbox.values import WireError, require

_MAX_CLASSES, _MAX_DESCRIPTION_BYTES = 256, 2**15
_OPTIONS = ("eq", "order", "frozen", "unsafe_hash")
_ENUMS: dict[str, Any] = {
    name: getattr(enum, name) for name in ("IntFlag", "Flag", "IntEnum", "StrEnum", "Enum") if hasattr(enum, name)
}
_PROTOCOLS = ("__call__", "__len__", "__iter__", "__next__", "__getitem__", "__contains__")


def is_record(kind: type) -> bool:
    """Tell whether a class is a dataclass, a namedtuple or an enum."""
    named = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return named or issubclass(kind, enum.Enum) or dataclasses.is_dataclass(kind)


@cache
def has_methods(kind: Any) -> bool:
    """Tell whether a class is a dataclass with public methods or properties, which a copy of its fields would lack."""
    members = (item for parent in kind.__mro__ for item in vars(parent).items())
    return dataclasses.is_dataclass(kind) and any(
        (inspect.isfunction(member) or isinstance(member, property | cached_property))
        and (not name.startswith("_") or name in _PROTOCOLS)
        for name, member in members
    )


def is_data_attribute(name: str) -> bool:
    """Tell whether numbers, text, collections or arrays have an attribute of this name."""
    array = getattr(sys.modules.get("numpy"), "ndarray", list)
    return any(hasattr(kind, name) for kind in (int, float, str, bytes, list, dict, set, array))


class Records:
    """The classes that two sides have shown each other. A value that comes back has its first class again."""

    def __init__(self, adopt: Callable[[type], None]) -> None:
        self._adopt = adopt
        self._own: list[type] = []
        self._descriptions: dict[type, tuple[bytes, Sequence[str]]] = {}
        self._builders: dict[bytes, Callable[..., Any]] = {}

    def split(self, value: Any) -> tuple[bytes, Sequence[Any]]:
        """Return the description of a record's class, and the values of its fields."""
        if (kind := type(value)) not in self._descriptions:
            self._descriptions[kind] = msgpack.packb([len(self._own), *_describe(kind)]), _fields(kind)
            self._own.append(kind)
        description, names = self._descriptions[kind]
        return description, value if isinstance(value, tuple) else [getattr(value, name) for name in names]

    def builder(self, description: bytes) -> Callable[..., Any]:
        """Return the function that makes a record of the described class from the values of its fields."""
        if description not in self._builders:
            require(len(self._builders) < _MAX_CLASSES, f"more than {_MAX_CLASSES} classes were sent")
            require(len(description) <= _MAX_DESCRIPTION_BYTES, "a class has too many fields")
            number, *details = msgpack.unpackb(description, use_list=False)
            kind = _make_class(*details) if details else self._own[number]
            if details:
                self._descriptions[kind] = msgpack.packb([number]), _fields(kind)
                self._adopt(kind)
            self._builders[description] = partial(_build, kind, _fields(kind))
        return self._builders[description]


def _fields(kind: Any) -> Sequence[str]:
    if issubclass(kind, enum.Enum):
        return ["value"]
    return kind._fields if issubclass(kind, tuple) else [field.name for field in dataclasses.fields(kind)]


def _describe(kind: Any) -> list[Any]:
    if issubclass(kind, enum.Enum):
        base = next(name for name, base in _ENUMS.items() if issubclass(kind, base))
        mixin = next((plain.__name__ for plain in (int, float, str) if issubclass(kind, plain)), None)
        return [base, kind.__name__, list(kind.__members__), [mixin, *(m.value for m in kind.__members__.values())]]
    if issubclass(kind, tuple):
        return ["namedtuple", kind.__name__, _fields(kind), []]
    return ["dataclass", kind.__name__, _fields(kind), [getattr(kind.__dataclass_params__, name) for name in _OPTIONS]]


def _make_class(family: str, name: str, fields: Sequence[str], options: Sequence[Any]) -> type:
    for word in (name, *fields):  # The standard library compiles these names, and special ones would change the class.
        if not word.isidentifier() or word.startswith("__") or unicodedata.normalize("NFKC", word) != word:
            raise WireError(f"a class or a field has the name {word[:50]!r}")
    if family == "namedtuple":
        return namedtuple(name, fields, rename=True)
    if family == "dataclass":
        return dataclasses.make_dataclass(name, fields, **dict(zip(_OPTIONS, options, strict=True)))
    family = family if family in _ENUMS else "Enum"  # Python 3.10 has no StrEnum.
    mixin = {"int": int, "float": float, "str": str}.get(options[0]) if family == "Enum" else None
    if family in ("IntEnum", "IntFlag") or mixin in (int, float):  # A member named `real` would hide the number.
        require(not any(hasattr(int, word) for word in fields), f"a member of {name} is named as a part of a number")
    made: type = _ENUMS[family](name, list(zip(fields, options[1:], strict=True)), type=mixin)
    return made


def _build(kind: type, names: Sequence[str], *values: Any) -> Any:
    """Set the fields as a copy would, without calling the class."""
    require(len(names) == len(values), f"a {kind.__name__} has the wrong number of fields")
    if issubclass(kind, enum.Enum):
        return kind(*values)
    if any(map(callable, values)):  # Such a field could pose as a method of the data that an evaluator expects.
        for name, value in zip(names, values, strict=True):
            require(not (callable(value) and is_data_attribute(name)), f"the field {name} cannot hold an object")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values)
    record: Any = object.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(record, name, value)
    return record
