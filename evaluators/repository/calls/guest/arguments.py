"""Pickling a call's arguments so that they mean the same to another version of the code."""

import inspect
import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, is_dataclass
from types import FunctionType, ModuleType
from typing import Any, ClassVar, NamedTuple

import cloudpickle

from . import project
from .files import TemporaryPath

MAX_BYTES = 2**24
_PLAIN = (bool, int, float, complex, str, bytes, list, dict, set, frozenset, tuple, type(None))

_inert = ContextVar("inert", default=False)


class Call(NamedTuple):
    """A call of `target`, which is `module:name` for a function, and else a member of the first argument."""

    kind: str  # It is "function", "method", "get" or "set", or in a history "held".
    target: str
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]

    def on(self, owner: Any) -> "Call":
        """Complete a step of the owner's history. A "held" step is a whole call on an object that it holds."""
        return self.arguments[0] if self.kind == "held" else self._replace(arguments=[owner, *self.arguments])

    def make(self) -> Any:
        """Make the call, and return its result."""
        if self.kind == "function":
            return project.find(self.target)(*self.arguments, **self.keywords)
        owner, *rest = self.arguments
        if self.kind == "set":
            return setattr(owner, self.target, *rest)
        member = getattr(owner, self.target)
        return member if self.kind == "get" else member(*rest, **self.keywords)


@dataclass
class Stream:
    """The items of a generator, which becomes one again when it is loaded."""

    items: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _stream, (self.items,)


class Shared:
    """A large object that many calls take and none changes, such as a parser. It is loaded once, and not compared."""

    pickles: ClassVar[dict[str, bytes]] = {}
    loaded: ClassVar[dict[str, Any]] = {}

    def __init__(self, key: str) -> None:
        self.key = key

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.key,)

    def __repr__(self) -> str:
        return f"<{type(Shared.loaded.get(self.key)).__name__}>"


@dataclass
class History:
    """An object of an editable class, as the pickled calls that made it and then used it."""

    made: ClassVar[dict[int, Any]] = {}  # Within one call, the histories with one key give one object.

    key: int
    calls: list[bytes]
    attributes: dict[str, Any] = field(default_factory=dict)  # Code outside the class has set these since.

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.key, self.calls), self.attributes, None, None, _set_attributes


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Refers to the library's constants by name, so that `is` still holds for them."""

    def __init__(self, constants: Mapping[int, str]) -> None:
        super().__init__(file := io.BytesIO())
        self._file, self._constants = file, constants
        self.snapshots: dict[str, bool] = {}  # These editable classes were copied, with private state or without.
        self.has_copies = False  # A dataclass that its constructor makes again is a copy too, but no snapshot.

    def dumps(self, value: Any) -> bytes:
        """Pickle a value. It may raise anything."""
        self.dump(value)
        if self._file.tell() > MAX_BYTES:
            raise OverflowError
        return self._file.getvalue()

    def history_of(self, value: object) -> History | None:
        """How an object came about, if that is known."""
        return None

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if id(value) in self._constants:
            return project.find, (self._constants[id(value)],)
        if kind is TemporaryPath:
            return _temporary_path, value.parts()
        if issubclass(kind, (type, FunctionType)):
            name = project.name_of(value) if value.__module__ == "__main__" else "__main__"
            if not name.startswith("__main__") and "<" not in name:
                return project.find, (name,)
        elif classes := project.open_classes(kind):
            if history := self.history_of(value):
                return history.__reduce__()
            attributes, self.has_copies = project.attributes_of(value), True
            if _fields_of(kind) == attributes.keys():
                return _blank, (kind,), attributes, None, None, _construct
            for name in classes:
                self.snapshots[name] = self.snapshots.get(name, False) or any(key[0] == "_" for key in attributes)
            if kind.__new__ is object.__new__:  # The class may gain or lose its slots.
                return _blank, (kind,), attributes, None, None, _set_attributes
        return super().reducer_override(value)


def loads(data: bytes, *, inert: bool = False) -> Any:
    """Unpickle a value. With `inert`, streams and histories stay as they are, so that they can be varied."""
    token = _inert.set(inert)
    History.made.clear()
    try:
        return pickle.loads(data)
    finally:
        _inert.reset(token)


def constants_in(modules: Sequence[ModuleType]) -> dict[int, str]:
    """Name the objects that modules hold, such as sentinels and kinds of token, by their ids."""
    names: dict[int, str] = {}
    waiting = [(f"{module.__name__}:", vars(module)) for module in modules]
    for prefix, members in waiting:
        for name, value in list(members.items()):
            kind = type(value)
            if kind in _PLAIN or issubclass(kind, (type, ModuleType, FunctionType)) or id(value) in names:
                continue
            if not str(name).startswith("__") and not project.open_classes(kind):
                names[id(value)] = f"{prefix}{name}"
                inner = {key: one for key, one in project.attributes_of(value).items() if type(one) is kind}
                waiting.append((f"{prefix}{name}.", inner))
    return names


@project.cached
def _fields_of(kind: Any) -> set[str] | None:
    """Name the fields of a dataclass whose constructor does nothing but set them."""
    code = getattr(inspect.unwrap(kind.__init__), "__code__", None)
    if not code or code.co_filename[0] != "<" or hasattr(kind, "__post_init__") or not is_dataclass(kind):
        return None
    return {one.name for one in fields(kind) if one.init and one.name[0] != "_"}


def _temporary_path(*parts: Any) -> Any:
    return TemporaryPath(*parts) if _inert.get() else TemporaryPath(*parts).made()


def _stream(items: list[Any]) -> Stream | Iterator[Any]:
    return Stream(items) if _inert.get() else (item for item in items)


def _shared(key: str) -> Any:
    if _inert.get():
        return Shared(key)
    if key not in Shared.loaded:
        Shared.loaded[key] = pickle.loads(Shared.pickles[key])
    return Shared.loaded[key]


def _rebuilt(key: int, calls: list[bytes]) -> Any:
    if _inert.get():
        return History(key, calls)
    if key not in History.made:
        made = History.made[key] = pickle.loads(calls[0]).make()
        for call in map(pickle.loads, calls[1:]):
            with suppress(Exception):  # The tests may have expected it.
                call.on(made).make()
    return History.made[key]


def _blank(kind: type) -> object:
    return object.__new__(kind)


def _construct(value: Any, attributes: Mapping[str, Any]) -> None:
    value.__init__(**attributes)


def _set_attributes(value: object, attributes: Mapping[str, Any]) -> None:
    if isinstance(value, History):
        value.attributes = dict(attributes)
        return
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
