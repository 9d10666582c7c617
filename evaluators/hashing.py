"""Hashes of an evaluator's files and functions. Runs store them, so a change to their values needs a migration."""

import ast
import dis
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from skerry.evolve.code.syntax import dump, fingerprint, try_python, without_docstrings
from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text

SAMPLED = "sampled-"
_PIECES, _PIECE_BYTES = 64, 2**14
_PACKAGE = Path(__file__).parents[1]
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_CACHES_AND_PROFILES = ("__pycache__", ".cache", "Caches", ".config", ".env", ".netrc", ".git")
_PREFIX_FOLDERS = ("bin", "lib", "lib64", "include", "share", "etc", "ssl", "pyvenv.cfg")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/var/cache", "/nix/store")
_MACOS_FOLDERS = ("/System", "/Library/Developer", "/opt/homebrew", "/private/etc", "/private/var/db")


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


def sampled_hash(path: Path) -> str:
    """Hash a file's size and evenly spaced pieces of it, which is quick however large it is."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            offsets = range(0, size, max(_PIECE_BYTES, size // _PIECES))
            pieces = b"".join(os.pread(file.fileno(), _PIECE_BYTES, offset) for offset in offsets)
    except OSError:
        return "unreadable"
    return f"{SAMPLED}{size}-{hashlib.sha256(pieces).hexdigest()[:24]}"


def is_users_file(path: Path) -> bool:
    """Tell whether a path lies outside the system, Python, installed packages and caches."""
    real = Path(os.path.realpath(path))
    return not any(
        part in _PACKAGE_FOLDERS + _CACHES_AND_PROFILES or part.endswith((".dist-info", ".egg-info"))
        for part in real.parts
    ) and _installed_folders().isdisjoint((real, *real.parents))


def object_hash(value: Any, seen: dict[int, tuple[Any, str]], split: Callable[[Any], list[Any]] | None = None) -> str:
    """Hash a callable with all that is bound to it, such as arguments, defaults and attributes.

    Of a library's objects only the type counts, because their state may differ from one process to the next.
    `split` takes the place of `parts_of`.
    """
    if isinstance(value, Enum | Decimal | Fraction | range | date | timedelta | re.Pattern | PurePath | None):
        return repr(value)
    if not isinstance(value, list | tuple | dict | set | frozenset) and (text := plain(value)):
        return text
    if id(value) not in seen:
        seen[id(value)] = value, "cycle"  # Holding the value keeps its id from being used again.
        hashes = [object_hash(part, seen, split) for part in (split or parts_of)(value)]
        seen[id(value)] = value, text_hash(str(sorted(hashes) if isinstance(value, dict | set | frozenset) else hashes))
    return seen[id(value)][1]


def texts_bound_to(value: Any) -> set[str]:
    """The strings and paths in a value, or in a callable and all that is bound to it. Any may name a file."""
    seen: dict[int, Any] = {}
    waiting, texts = [value], set[str]()
    while waiting:
        if isinstance(value := waiting.pop(), str | PurePath):
            texts.add(str(value))
        elif not isinstance(value, int | float | bytes | np.ndarray | np.generic | None) and id(value) not in seen:
            seen[id(value)] = value
            waiting += parts_of(value)
            if inspect.isfunction(value) and is_users_code(value):
                waiting += [*(code.co_consts for code in codes_in(value.__code__)), _globals(value)]
    return texts


def parts_of(value: Any) -> list[Any]:
    """The values that decide what this one does."""
    if isinstance(value, list | tuple | dict | set | frozenset):
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if inspect.isfunction(value) and is_users_code(value):
        return [_definition(value.__code__), _used(value), value.__defaults__, value.__kwdefaults__]
    if inspect.isclass(value) and is_users_code(value):
        return [{name: item for name, item in vars(value).items() if _is_written(name, item)}, *value.__bases__]
    if isinstance(value, SimpleNamespace) or is_users_code(type(value)):
        return [type(value), object.__getstate__(value)]
    if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return [getattr(value, "__name__", ""), getattr(value, "__wrapped__", None)]
    with suppress(Exception):  # A data frame or a tensor may refuse to become an array.
        array = value.__array__()
        return [array.tolist() if array.dtype.kind == "O" else array]
    return [type(value).__name__]


def is_users_code(definition: Any) -> bool:
    """Tell whether a function or class comes from outside Python and installed packages."""
    name = definition.__globals__.get("__name__") if inspect.isfunction(definition) else definition.__module__
    if file := getattr(sys.modules.get(str(name)), "__file__", None):
        return is_users_file(Path(file))
    return name not in sys.stdlib_module_names


@lru_cache(1)
def _installed_folders() -> frozenset[Path]:
    prefixes = ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
    folders = [
        *map(Path, _SYSTEM_FOLDERS + _MACOS_FOLDERS),
        *(Path(prefix, name) for prefix in prefixes for name in _PREFIX_FOLDERS),
    ]
    return frozenset(Path(os.path.realpath(folder)) for folder in (*folders, *_PACKAGE.iterdir()))


def _definition(code: CodeType) -> bytes:
    """A function's syntax, which unlike its bytecode is the same under every Python. Bytecode serves without a file."""
    is_typed_in = code.co_filename == "<string>" or code.co_filename.startswith(("<stdin", "<python-input"))
    text = "" if is_typed_in else "".join(linecache.getlines(code.co_filename))
    if dumps := _definitions(text).get((code.co_firstlineno, code.co_name)):
        return "".join(dumps).encode()
    return str([(each.co_code, each.co_names, plain(each.co_consts)) for each in codes_in(code)]).encode()


@lru_cache(16)
def _definitions(text: str) -> dict[tuple[int, str], list[str]]:
    """The dumps of a module's functions, by first line and name. Lambdas on one line go together."""
    found: dict[tuple[int, str], list[str]] = {}
    for node in ast.walk(without_docstrings(try_python(text) or ast.Module([], []))):
        if isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(dump(node))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(each.lineno for each in (node, *node.decorator_list))
            found[line, node.name] = [dump([node.args, node.body])]
    return found


def _is_written(name: str, member: Any) -> bool:
    """Leave out the special members that Python and `dataclass` add to a class, which differ between Pythons."""
    if not name.startswith("__"):
        return True
    code = getattr(inspect.unwrap(member), "__code__", None) if inspect.isfunction(member) else None
    if not code or "__create_fn__" in code.co_qualname or name.startswith("__annotate"):
        return False
    return is_users_code(inspect.unwrap(member))


def _used(function: FunctionType) -> dict[str, Any]:
    # A global path is often made from `__file__`, and so changes when the project moves.
    used = {name: item for name, item in _globals(function).items() if not isinstance(item, PurePath)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            used[name] = cell.cell_contents
    attributes = {name for code in codes_in(function.__code__) for name in code.co_names}
    for name, module in list(used.items()):
        if isinstance(module, ModuleType) and (file := vars(module).get("__file__")) and is_users_file(Path(file)):
            used[name] = {key: item for key, item in vars(module).items() if key in attributes}
    return used


def _globals(function: FunctionType) -> dict[str, Any]:
    steps = [step for code in codes_in(function.__code__) for step in dis.get_instructions(code)]
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - {"__file__"}
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object and those nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def plain(value: Any) -> str:
    """Represent plain data as text that is the same in every process. Anything else gives empty text."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return text_hash(f"{value.shape}{value.tobytes().hex()}")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(plain, value))}]"
    if isinstance(value, dict | set | frozenset):
        return str(sorted(map(plain, value.items() if isinstance(value, dict) else value)))
    return repr(value) if isinstance(value, int | float | complex | str | bytes | np.generic) else ""
