"""What the recorder and the replay know of the repository around them."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from functools import cache, reduce
from types import ModuleType
from typing import Any, TypeVar

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
ROOT = os.path.dirname(FOLDER)

T = TypeVar("T")


def cached(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """`functools.cache` for a function of a class, which type checkers do not take to be hashable."""
    return cache(function)


@cache
def settings() -> dict[str, Any]:
    """`modules` names the module of each edited file, and `open` the classes whose private state may change."""
    with open(os.path.join(FOLDER, "project.json"), "rb") as file:
        return dict(json.load(file))


def file_of(module: object) -> str | None:
    """A module's path in the repository, if it is one of the repository's own."""
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(path, str) or not path.startswith(ROOT + os.sep) or path.startswith(FOLDER):
        return None
    return None if "site-packages" in path else os.path.relpath(path, ROOT)


def own_modules() -> list[ModuleType]:
    """List the repository's modules that have been imported."""
    return [module for module in list(sys.modules.values()) if file_of(module)]


@cached
def name_of(definition: Any) -> str:
    """Name a class or a function as `module:Name`. An edited file has its own name even when it runs as a script."""
    module = definition.__module__
    return f"{settings()['modules'].get(file_of(sys.modules.get(module)), module)}:{definition.__qualname__}"


def find(name: str) -> Any:
    """Import what `module:a.b` names."""
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), importlib.import_module(module))


@cached
def open_classes(kind: type) -> list[str]:
    """Name those of a class and its bases whose private state an edit may change."""
    return [name for name in map(name_of, kind.__mro__) if name in settings()["open"]]


def attributes_of(value: object) -> dict[str, Any]:
    """An object's own attributes, whether it keeps them in a dict or in slots."""
    found = dict(vars(value)) if type(value).__dictoffset__ else {}
    for name, slot in _slots(type(value)):
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


@cached
def _slots(kind: type) -> list[tuple[str, Any]]:
    members = [item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items()]
    return [(name, member) for name, member in members if type(member).__name__ == "member_descriptor"]
