"""Finds the names of other modules, and of the evaluator, that a candidate has bound to something else."""

import builtins
import dis
import operator
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

# Evaluators measure with these, also where they import them late.
_ALWAYS = "builtins math cmath time random statistics json pickle operator numpy numpy.linalg numpy.random"
_CONSTANTS = ("math", "cmath", "numpy")  # Numbers in any other library are settings.
_HOOKS = re.compile(r"_.*|.*hook|showwarning|formatwarning|std(in|out|err)|last_\w+")  # These are there to be set.
_MISSING, _MAX_ITEMS = object(), 1000


class _Scope(NamedTuple):
    """A module or a class as it was before the candidate ran."""

    name: str
    live: Mapping[str, Any]
    before: dict[str, Any]
    is_evaluators: bool


class Bindings:
    """A snapshot of the evaluator's modules and the libraries that they use.

    Libraries patch one another and evaluators keep state, so a change counts only if neither explains it. `assigned`
    holds the names to which the evaluator's own text assigns.
    """

    def __init__(
        self, evaluators: list[dict[str, Any]], assigned: Collection[str], is_candidates: Callable[[CodeType], bool]
    ) -> None:
        self._assigned, self._is_candidates = {*assigned, *_still_to_be_assigned()}, is_candidates
        self._constants: list[tuple[str, Any, Any]] = []
        held = [value for names in evaluators for value in names.values()]
        modules = [*map(sys.modules.get, _ALWAYS.split()), *(value for value in held if type(value) is ModuleType)]
        self._modules = {
            module.__name__: module
            for module in modules
            if module and sys.modules.get(module.__name__) is module and _is_library(module)
        }
        self._scopes = [_Scope(name, vars(one), dict(vars(one)), False) for name, one in self._modules.items()]
        self._scopes += [_Scope("evaluator", names, dict(names), True) for names in evaluators]
        own = {names.get("__name__") for names in evaluators}
        classes = [*held, *vars(sys.modules.get("random", operator)).values()]
        for kind in {id(value): value for value in classes if issubclass(type(value), type)}.values():
            self._scopes.append(_Scope(kind.__name__, vars(kind), dict(vars(kind)), kind.__module__ in own))
        self._functions = [
            (f"{scope.name}.{name}", value, value.__code__, value.__defaults__)
            for scope in self._scopes
            for name, value in scope.before.items()
            if type(value) is FunctionType and (scope.is_evaluators or not name.startswith("_"))
        ]

    def remember_constants(self) -> None:
        """Also watch the contents of the evaluator's tables, which are the filled ones with names in capitals."""
        for scope in self._scopes:
            if scope.is_evaluators:
                for name, value in scope.before.items():
                    if name.isupper() and name not in self._assigned and (contents := _contents(value)):
                        self._constants.append((f"{scope.name}.{name}", value, contents))

    def replaced(self) -> Iterator[str]:
        """Name what has been replaced. This is quick enough to follow a call."""
        for scope in self._scopes:
            if len(scope.live) != len(scope.before) or any(
                map(operator.is_not, scope.live.values(), scope.before.values())
            ):
                names = {**scope.before, **scope.live}
                yield from (f"{scope.name}.{name}" for name in names if self._is_tampered(scope, name))
        for name, function, code, defaults in self._functions:
            has_changed = function.__code__ is not code or function.__defaults__ is not defaults
            if has_changed and (name.startswith("evaluator.") or self._is_own(function)):
                yield name
        yield from (name for name, value, contents in self._constants if _contents(value) != contents)
        for name, module in self._modules.items():
            if sys.modules.get(name, module) is not module:
                yield f"the module {name}"

    def planted(self) -> Iterator[str]:
        """Name the candidate's functions that lie in any library, also in one that was imported after the snapshot."""
        for module_name, module in list(sys.modules.items()):
            if type(module) is ModuleType and _is_library(module):
                for name, value in list(vars(module).items()):
                    if self._is_own(value) and not _HOOKS.fullmatch(name):
                        yield f"{module_name}.{name}"
                    elif issubclass(type(value), type) and vars(value).get("__module__") == module_name:
                        yield from (f"{name}.{key}" for key, member in vars(value).items() if self._is_own(member))

    def _is_tampered(self, scope: _Scope, name: str) -> bool:
        old, new = scope.before.get(name, _MISSING), scope.live.get(name, _MISSING)
        if old is new:
            return False
        if old is _MISSING:  # A new global of the evaluator's would hide a built-in function.
            return scope.name == "evaluator" and name in vars(builtins) and callable(new) and name not in self._assigned
        if scope.is_evaluators:
            return not name.startswith("__") and name not in self._assigned
        if _HOOKS.fullmatch(name):
            return False
        if self._is_own(new):
            return True
        is_fixed = callable(old) or type(old) is ModuleType or (type(old) is float and scope.name in _CONSTANTS)
        return is_fixed and name not in self._assigned and not _is_librarys_patch(name, new)

    def _is_own(self, value: Any) -> bool:
        return type(value) is FunctionType and self._is_candidates(value.__code__)


def _contents(value: Any, depth: int = 3) -> Any:
    """Copy the start of a collection or an array, in a form that can be compared. Anything else gives None."""
    if hasattr(type(value), "flat"):
        return value.flat[:_MAX_ITEMS].tobytes()
    if depth and type(value) in (list, tuple, set, dict):
        items = islice(value.items() if type(value) is dict else value, _MAX_ITEMS)
        return [repr(item) if type(item) in (int, float, str, bool) else _contents(item, depth - 1) for item in items]
    return None


def _still_to_be_assigned() -> Iterator[str]:
    """A module that loads the candidate from its top level goes on to assign its own variables."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "<module>":
            for step in dis.get_instructions(frame.f_code):
                # An earlier assignment may be in a loop, unless it made a function or a constant.
                may_recur = str(step.argval).islower() and not callable(frame.f_globals.get(str(step.argval)))
                if step.opname in ("STORE_NAME", "STORE_GLOBAL") and (step.offset > frame.f_lasti or may_recur):
                    yield step.argval


def _is_library(module: ModuleType) -> bool:
    path = vars(module).get("__file__")
    if not isinstance(path, str):
        return vars(module).get("__name__") in sys.builtin_module_names
    return path.startswith((sys.prefix, sys.base_prefix)) or "-packages/" in path


def _is_librarys_patch(name: str, new: Any) -> bool:
    """A library replaces a function with a wrapper of its own, or with a new one of the same name."""
    if type(new) is FunctionType and "-packages/" in new.__code__.co_filename:
        own_name: str = new.__name__
        return new.__globals__.get(own_name) is not new or own_name.startswith("_") or name in own_name
    module = sys.modules.get(getattr(new, "__module__", None) or "")
    return getattr(new, "__name__", None) == name and module is not None and _is_library(module)
