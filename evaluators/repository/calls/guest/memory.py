"""What calls leave behind in the process."""

import gc
import sys
import zlib
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from . import project

_MAX_OBJECTS = 300_000


class State:
    """All that some objects hold at one moment. Two states are equal if nothing was stored in between."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._held, self._marks = list(roots), list[Any]()  # Holding the objects keeps their ids from being reused.
        self._own = {module.__name__ for module in project.own_modules()}
        seen = set(map(id, self._held))
        for value in self._held:
            if len(self._held) < _MAX_OBJECTS:
                for part in self._parts_of(value):
                    self._marks.append(id(part))
                    if id(part) not in seen:
                        seen.add(id(part))
                        self._held.append(part)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._marks == other._marks

    def _parts_of(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (int, float, str, bytes) or issubclass(kind, ModuleType):
            return []
        if kind.__name__ in ("bytearray", "array", "ndarray"):
            self._marks.append(zlib.crc32(value if kind is bytearray else value.tobytes()))
        if kind is FunctionType:
            return [value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)]
        if issubclass(kind, type):
            return list(vars(value).values()) if value.__module__ in self._own else []
        if kind is dict:
            return [item for key, item in value.items() if not (type(key) is str and key in _BOOKKEEPING)]
        # Python makes an instance's dict only when it is asked for, which must not look like a change.
        return [vars(value), *gc.get_referents(value)] if kind.__dictoffset__ else gc.get_referents(value)


_BOOKKEEPING = {"__builtins__", "__spec__", "__loader__", "__warningregistry__"}


def state_of_modules() -> State:
    """The state of the repository's own modules."""
    return State(map(vars, project.own_modules()))


def patches() -> list[str]:
    """Name what the repository's code has changed for the whole process."""
    found = [] if gc.isenabled() else ["gc"]
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and not project.file_of(module):
            functions = ((key, value) for key, value in list(vars(module).items()) if type(value) is FunctionType)
            found += [f"{name}.{key}" for key, value in functions if _is_edited(value)]
    return found


def _is_edited(function: FunctionType) -> bool:
    return function.__globals__.get("__name__") in project.settings()["modules"].values()
