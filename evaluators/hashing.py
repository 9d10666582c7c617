"""Hashes of an evaluator's files and functions. Runs store them, so no release may change their values."""

import dis
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.system.files import read_text

MAX_FOLDER_BYTES = 2**30
_PACKAGE = Path(__file__).parents[1]
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_CACHES_AND_PROFILES = ("__pycache__", ".cache", "Caches", ".config", ".env", ".netrc", ".git")
_PREFIX_FOLDERS = ("bin", "lib", "lib64", "include", "share", "etc", "ssl", "pyvenv.cfg")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/var/cache", "/nix/store", "/System", "/private/etc")


def text_hash(text: str) -> str:
    """Hash a text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def file_hash(path: Path, *, exact: bool = False) -> str:
    """Hash a file. Unless `exact`, a Python module's comments and layout are ignored, as they change no score."""
    if path.suffix == ".py" and not exact:
        with suppress(InputError, SyntaxError):
            return fingerprint(read_text(path), path.name)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return "unreadable"


def folder_hash(root: Path) -> str:
    """Hash the user's files in a folder, without runs and settings. Past MAX_FOLDER_BYTES, only sizes count."""
    parts, room = [], MAX_FOLDER_BYTES
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not Path(folder, name, DATABASE).exists())
        for path in (Path(folder, name) for name in sorted(names) if name != "problem.toml"):
            if os.path.isfile(path) and is_users_file(path):
                room -= (size := path.stat().st_size)
                parts.append(f"{path.relative_to(root)} {file_hash(path) if room >= 0 else size}")
    return text_hash("\0".join(parts))


def is_users_file(path: Path) -> bool:
    """Tell whether a path lies outside the system, Python, installed packages and caches."""
    real = Path(os.path.realpath(path))
    return not any(
        part in _PACKAGE_FOLDERS + _CACHES_AND_PROFILES or part.endswith((".dist-info", ".egg-info"))
        for part in real.parts
    ) and _installed_folders().isdisjoint((real, *real.parents))


def code_parts(function: Callable[..., Any], seen: set[int]) -> Iterator[str]:
    """Yield text for a function's code, the plain data that it uses, and the functions it uses from its module."""
    if not inspect.isfunction(function):
        yield type(function).__qualname__
        return
    seen.add(id(function))
    yield from _bytecode(function)
    names = [name for code in _codes(function.__code__) for name in code.co_names]
    for value in (*_used(function, names), function.__defaults__):
        if inspect.isfunction(value) and value.__module__ == function.__module__ and id(value) not in seen:
            yield from code_parts(value, seen)
        else:
            yield _plain(value)


def object_hash(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    """Hash a callable with all that is bound to it, such as arguments, defaults and attributes.

    Of a library's objects only the type counts, because their state may differ from one process to the next.
    """
    if isinstance(value, Enum | Decimal | Fraction | range | date | timedelta | re.Pattern | PurePath | None):
        return repr(value)
    if not isinstance(value, list | tuple | dict | set | frozenset) and (text := _plain(value)):
        return text
    if id(value) not in seen:
        seen[id(value)] = value, "cycle"  # Holding the value keeps its id from being used again.
        hashes = [object_hash(part, seen) for part in _parts(value)]
        seen[id(value)] = value, text_hash(str(sorted(hashes) if isinstance(value, dict | set | frozenset) else hashes))
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict | set | frozenset):
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if inspect.isfunction(value) and _is_users_code(value):
        steps = [step for code in _codes(value.__code__) for step in dis.get_instructions(code)]
        names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        # A global path is often made from `__file__`, and so changes when the project moves.
        used = [item for item in _used(value, names) if not isinstance(item, PurePath)]
        return [*_bytecode(value), *used, value.__defaults__, value.__kwdefaults__]
    if inspect.isclass(value) and _is_users_code(value):
        members = {name: item for name, item in vars(value).items() if name[:2] != "__" or inspect.isfunction(item)}
        return [members, *value.__bases__]
    if isinstance(value, SimpleNamespace) or _is_users_code(type(value)):
        return [type(value), object.__getstate__(value)]
    if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return [getattr(value, "__name__", ""), getattr(value, "__wrapped__", None)]
    with suppress(Exception):  # A data frame or a tensor may refuse to become an array.
        array = value.__array__()
        return [array.tolist() if array.dtype.kind == "O" else array]
    return [type(value).__name__]


def _is_users_code(definition: Any) -> bool:
    name = definition.__globals__.get("__name__") if inspect.isfunction(definition) else definition.__module__
    if file := getattr(sys.modules.get(str(name)), "__file__", None):
        return is_users_file(Path(file))
    return name not in sys.stdlib_module_names


@lru_cache(1)
def _installed_folders() -> frozenset[Path]:
    prefixes = ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
    folders = [*map(Path, _SYSTEM_FOLDERS), *(Path(prefix, name) for prefix in prefixes for name in _PREFIX_FOLDERS)]
    return frozenset(Path(os.path.realpath(folder)) for folder in (*folders, *_PACKAGE.iterdir()))


def _bytecode(function: FunctionType) -> Iterator[str]:
    for code in _codes(function.__code__):
        constants = [_plain(value) for value in code.co_consts if not isinstance(value, CodeType)]
        yield f"{code.co_code.hex()} {code.co_names} {constants}"


def _used(function: FunctionType, names: Iterable[str]) -> list[Any]:
    used = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            used.append(cell.cell_contents)
    return used


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _plain(value: Any) -> str:
    """Represent plain data as text that is the same in every process. Anything else gives empty text."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return text_hash(f"{value.shape}{value.tobytes().hex()}")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_plain, value))}]"
    if isinstance(value, dict | set | frozenset):
        return str(sorted(map(_plain, value.items() if isinstance(value, dict) else value)))
    return repr(value) if isinstance(value, int | float | complex | str | bytes | np.generic) else ""
