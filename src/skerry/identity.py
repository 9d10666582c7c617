"""Hashes of everything that decides a score, so that a run never mixes scores of two problems."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text

_FILE = "file "


def digest(problem: Problem, settings: Settings, files: Iterable[Path]) -> dict[str, str]:
    """Hash the seeds, direction, parameters, evaluator and data files separately, so that a change can be named.

    `files` are those that the evaluator has read. Only the ones inside the problem's folder are hashed.
    """
    parts = {
        "seed": _hash("\0".join(problem.seeds)),
        "direction": _hash(json.dumps([problem.direction, dict(problem.objectives)])),
        "parameters": _hash(json.dumps(settings.parameters, sort_keys=True, default=str)),
    }
    if isinstance(problem.evaluate, Path):
        parts["evaluator"] = _file_hash(problem.evaluate)
    else:
        functions = filter(None, (problem.evaluate, *problem.stages, problem.holdout))
        parts["evaluator"] = _hash(
            "\0".join(part for function in functions for part in _function_parts(function, set()))
        )
    for path in files:
        if (
            problem.folder
            and path != problem.evaluate
            and path.is_relative_to(problem.folder)
            and _is_users_own(path, problem.folder)
        ):
            parts[_FILE + path.relative_to(problem.folder).as_posix()] = _file_hash(path)
    return parts


def changes(problem: Problem, settings: Settings, stored: Mapping[str, str]) -> list[str]:
    """Name the parts of a stored digest that no longer match the problem. An empty list means that none changed."""
    names = [part.removeprefix(_FILE) for part in stored if part.startswith(_FILE)]
    now = digest(problem, settings, [problem.folder / name for name in names] if problem.folder else [])
    return [part for part in stored if now.get(part) != stored[part]]


def _is_users_own(path: Path, folder: Path) -> bool:
    """Exclude caches and installed packages, since a virtual environment may lie inside the problem's folder."""
    return not {"__pycache__", "site-packages"} & set(path.relative_to(folder).parts)


def _file_hash(path: Path) -> str:
    """Hash a file. A Python module's comments and line endings are ignored, because they change no score."""
    if path.suffix == ".py":
        with suppress(InputError, SyntaxError):
            return fingerprint(read_text(path), path.name)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return "unreadable"


def _function_parts(function: Callable[..., Any], seen: set[int]) -> Iterator[str]:
    """Yield text for a function's code, the plain data that it uses, and the functions it uses from its module."""
    if not inspect.isfunction(function):
        yield type(function).__qualname__
        return
    seen.add(id(function))
    codes = list(_codes(function.__code__))
    for code in codes:
        constants = [_stable(value) for value in code.co_consts if not isinstance(value, CodeType)]
        yield f"{code.co_code.hex()} {code.co_names} {constants}"
    used = [function.__globals__.get(name) for code in codes for name in code.co_names]
    used += [*inspect.getclosurevars(function).nonlocals.values(), function.__defaults__]
    for value in used:
        if inspect.isfunction(value) and value.__module__ == function.__module__ and id(value) not in seen:
            yield from _function_parts(value, seen)
        else:
            yield _stable(value)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _stable(value: Any) -> str:
    """Represent plain data as text that is the same in every process. Anything else gives empty text."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return _hash(f"{value.shape}{value.tobytes().hex()}")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_stable, value))}]"
    if isinstance(value, dict | set | frozenset):
        return str(sorted(map(_stable, value.items() if isinstance(value, dict) else value)))
    return repr(value) if isinstance(value, int | float | complex | str | bytes | np.generic) else ""


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
