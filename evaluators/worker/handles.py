"""Handles: the candidate's objects, which stay in the sandbox and are used across it."""

from collections.abc import Iterable
from enum import IntEnum
from functools import partial
from typing import Any, NoReturn

from skerry.evaluators.sandbox.records import is_data_attribute
from skerry.evaluators.sandbox.session import Address, ProgramError, Reference, Session
from skerry.evaluators.worker.in_place import copy_back
from skerry.evaluators.worker.interface import Interface

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()  # noqa: SIM905
_CONVERSIONS = "lt le gt ge neg pos abs invert int float complex index round trunc floor ceil bytes array reduce_ex"


class MissingName(ProgramError, AttributeError):
    """The evaluator asked for a name that the candidate does not define. `hasattr` treats it as absent."""


class Access(IntEnum):
    """How much of an object the evaluator may use. It depends on whether an object was expected in that place.

    An object that stands in for data could show one thing to a check and another to the score, or do its work only
    after the timer has stopped.
    """

    FIELDS = 1  # Calls, and the attributes whose names no list, number or array has. They keep their values.
    ALL = 2  # Every attribute, `len`, `in`, indexing and iteration.
    CLASS = 3  # All that, and a call of it is expected to give an object.


def remote_function(
    session: Session, interface: Interface, owner: "Handle | None", name: str | None, given: Access
) -> Any:
    """Make a function that calls one of the program's, or a method of `owner`, or without a name `owner` itself.

    The objects in its results get the access `given`. Its attribute `map` makes many calls at once, `handle`
    makes a call that is expected to give an object, and `in_place` copies the changes to its arguments back.
    """

    def caller(access: Access) -> Any:
        wrap, on_object = partial(Handle, interface, access), access is Access.ALL or owner is not None

        def call(*arguments: Any, **keywords: Any) -> Any:
            number = 0 if owner is None else owner._address_.number
            return session.request("call", number, name, keywords, *arguments, wrap=wrap, on_object=on_object)

        def map_calls(first: Iterable[Any], *others: Iterable[Any]) -> list[Any]:
            number = 0 if owner is None else owner._address_.number
            return session.map(number, name, zip(first, *others, strict=False), wrap=wrap, on_object=on_object)

        def in_place(*arguments: Any, **keywords: Any) -> Any:
            message = "call_in_place", 0 if owner is None else owner._address_.number, name, keywords, *arguments
            return copy_back(session, session.request(*message, wrap=wrap, on_object=on_object), arguments, keywords)

        vars(call).update(map=map_calls, in_place=in_place)
        return call

    function = caller(given)
    function.handle = caller(Access.ALL)
    return function


class Handle(Reference):
    """An object in the sandbox. It never acts as a number, and the candidate never decides what it equals."""

    __slots__ = ("_access_", "_fields_", "_interface_", "_methods_")
    _access_: Access
    _fields_: dict[str, tuple[int, Any]]
    _interface_: Interface
    _methods_: set[str]

    def __init__(self, interface: Interface, access: Access, address: Address) -> None:
        super().__init__(address)
        for name, value in (("_interface_", interface), ("_access_", access), ("_methods_", set()), ("_fields_", {})):
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        access, session = self._access_, self._address_.session
        if name in self._methods_:
            return _function(self, name)
        # Libraries probe private names, and would believe an answer such as `__array_interface__`.
        if name.startswith("_") and (name.endswith("_") or access < Access.ALL):
            raise AttributeError(name)
        if name in ("map", "handle", "in_place") and self._address_.type_name == "function":
            return getattr(_function(self, None), name)
        if access < Access.ALL and is_data_attribute(name):
            _refuse(self)
        if name in self._fields_ and self._fields_[name][0] == session.changes:
            return self._fields_[name][1]
        match _request(self, "get", name, member=name):
            case "method" | [Handle()] if name == "item":  # This is how a score is taken from an array.
                _refuse_number(self)
            case "method":
                self._methods_.add(name)
                return _function(self, name)
            case [value]:
                if access is Access.FIELDS:
                    self._fields_[name] = session.changes, value
                return value
        if name == "handle":
            return partial(_expected, self)
        if name == "in_place":  # The object itself may be callable.
            return _function(self, None).in_place
        raise session.error(f"The program's {self._address_.type_name} has no attribute `{name}`.", MissingName)

    def __setattr__(self, name: str, value: Any) -> None:
        self._methods_.discard(name)
        _request(self, "apply", "setattr", name, value)

    def __delattr__(self, name: str) -> None:
        self._methods_.discard(name)
        _request(self, "apply", "delattr", name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return _function(self, None)(*arguments, **keywords)

    def __len__(self) -> int:
        length = _as_data(self, "len")
        if type(length) is not int or not 0 <= length < 2**63:
            _refuse_number(self)
        return length

    def __bool__(self) -> bool:
        return _as_data(self, "bool") is True

    def __contains__(self, item: Any) -> bool:
        return _as_data(self, "contains", item) is True

    def __getitem__(self, key: Any) -> Any:
        return _as_data(self, "getitem", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _as_data(self, "setitem", key, value)

    def __delitem__(self, key: Any) -> None:
        _as_data(self, "delitem", key)

    def __iter__(self) -> Any:
        return _items(self, _as_data(self, "iter"))

    def __reversed__(self) -> Any:
        return _items(self, _as_data(self, "reversed"))

    def __next__(self) -> Any:
        match _request(self, "apply", "next"):
            case [item]:
                return item
        raise StopIteration

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            _refuse_number(self)
        ours, theirs = self._address_, other._address_
        return ours.session is theirs.session and ours.identity == theirs.identity

    def __hash__(self) -> int:
        return self._address_.identity

    def __repr__(self) -> str:
        return f"<{self._address_.type_name} in the sandbox>"

    def __str__(self) -> str:
        return repr(self) if self._access_ >= Access.ALL else _refuse(self)


def _expected(handle: Handle) -> Handle:
    object.__setattr__(handle, "_access_", max(handle._access_, Access.ALL))
    handle._fields_.clear()
    return handle


def _access(handle: Handle, member: str) -> Access:
    return Access.ALL if f".{member}" in handle._interface_.makers else Access.FIELDS


def _function(handle: Handle, name: str | None) -> Any:
    # A class's own method is taken for a constructor if there is no seed to say otherwise.
    constructs = handle._access_ is Access.CLASS and (name is None or not handle._interface_.classes)
    given = Access.ALL if constructs else _access(handle, name or "__call__")
    return remote_function(handle._address_.session, handle._interface_, handle, name, given)


def _request(handle: Handle, operation: str, *arguments: Any, member: str = "") -> Any:
    address, wrap = handle._address_, partial(Handle, handle._interface_, _access(handle, member))
    return address.session.request(operation, address.number, *arguments, wrap=wrap, on_object=True)


def _as_data(handle: Handle, protocol: str, *arguments: Any) -> Any:
    if handle._access_ < Access.ALL:
        _refuse(handle)
    return _request(handle, "apply", protocol, *arguments, member="__getitem__" if protocol == "getitem" else "")


def _items(handle: Handle, iterator: Any) -> Any:
    if not isinstance(iterator, Handle):
        raise handle._address_.session.error("The program's object gave no iterator.")
    while isinstance(step := _request(iterator, "apply", "next"), list) and step:
        yield step[0]


def _refuse(handle: Handle) -> NoReturn:
    raise handle._address_.session.error(
        f"The program gave a {handle._address_.type_name}, which cannot cross the sandbox as data. "
        "(An evaluator that wants an object here says so with `value.handle()`.)"
    )


def _refuse_number(handle: Handle, *_: Any, **__: Any) -> NoReturn:
    raise handle._address_.session.error(
        f"The program gave a {handle._address_.type_name}, which stays in the sandbox and cannot be used as a value."
    )


for _name in (*_CONVERSIONS.split(), *_OPERATORS, *(f"r{name}" for name in _OPERATORS)):
    setattr(Handle, f"__{_name}__", _refuse_number)
