"""Hashes of everything that decides a score, so that a run never mixes scores of two problems."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from skerry.evaluators.hashing import code_parts, file_hash, folder_hash, is_users_file, object_hash, text_hash
from skerry.evaluators.registry import kind_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem

_FILE, _OUTSIDE, _GRANT = "file ", "outside file ", "sandbox.read "
_MODULE_SUFFIXES = (".py", ".pyc", ".so")


def digest(problem: Problem, settings: Settings, files: Iterable[Path]) -> dict[str, str]:
    """Hash the seeds, direction, parameters, evaluator and data files separately, so that a change can be named.

    `files` are those that the evaluator has read. Those of the system, of Python and of packages are left out.
    """
    parts = {
        "seed": text_hash("\0".join(problem.seeds)),
        "direction": text_hash(json.dumps([problem.direction, dict(problem.objectives)])),
        "parameters": text_hash(json.dumps(settings.parameters, sort_keys=True, default=str)),
    }
    if isinstance(problem.evaluate, Path):
        parts["evaluator"] = file_hash(problem.evaluate)
    else:
        functions = list(filter(callable, (problem.evaluate, *problem.stages, problem.holdout, problem.benchmark)))
        parts["evaluator"] = text_hash("\0".join(part for each in functions for part in code_parts(each, set())))
        parts["evaluator's bound values"] = object_hash(functions, {})
    parts |= kind_of(problem).digest()
    if settings.judge.name:
        parts["judge.name"] = settings.judge.name
    folder = problem.folder
    for path in files:
        if folder and path.is_relative_to(folder):
            # A virtual environment may lie inside the problem's folder.
            relative = path.relative_to(folder)
            if path != problem.evaluate and not {"__pycache__", "site-packages"} & set(relative.parts):
                parts[_FILE + relative.as_posix()] = file_hash(path)
        elif _is_outside_data(path, folder):
            parts[f"{_OUTSIDE}{path}"] = f"{file_hash(path)} {os.path.relpath(path, folder) if folder else path}"
    return parts | _grants(settings.sandbox.read, folder)


def changes(problem: Problem, settings: Settings, stored: Mapping[str, str]) -> list[str]:
    """Name the parts of a stored digest that no longer match the problem. An empty list means that none changed."""
    names = [part.removeprefix(_FILE) for part in stored if part.startswith(_FILE)]
    now = digest(problem, settings, [problem.folder / name for name in names] if problem.folder else [])
    for part, value in stored.items():
        if part.startswith(_OUTSIDE) and _is_unchanged(Path(part.removeprefix(_OUTSIDE)), value, problem.folder):
            now[part] = value
    return [part for part in stored if now.get(part) != stored[part]]


def _is_outside_data(path: Path, folder: Path | None) -> bool:
    """Leave out the modules of packages, and those of a script that makes a Problem, which also hold its settings."""
    if path.suffix in _MODULE_SUFFIXES and (not folder or os.path.exists(path.with_name("__init__.py"))):
        return False
    return os.path.isfile(path) and is_users_file(path)


def _is_unchanged(path: Path, stored: str, folder: Path | None) -> bool:
    """Compare an outside file where it was, and also relative to the folder, with which it may have been moved."""
    expected, _, relative = stored.partition(" ")
    places = {path, Path(os.path.abspath(folder / relative)) if folder else path}
    return {file_hash(place) for place in places if os.path.isfile(place)} == {expected}


def _grants(paths: Iterable[Path], folder: Path | None) -> dict[str, str]:
    """Hash what `sandbox.read` names. The keys hold no folder's path, so that they still match after a move."""
    hashes: dict[str, list[str]] = {}
    for path in filter(is_users_file, paths):
        name = "." if folder and path.resolve() == folder.resolve() else path.name
        hashes.setdefault(_GRANT + name, []).append(file_hash(path) if path.is_file() else folder_hash(path))
    return {name: " ".join(sorted(values)) for name, values in hashes.items()}
