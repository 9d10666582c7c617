"""The part of the migration to format 3 that needs the problem: comparing it with the hashes of formats 1 and 2.

Those hashed `ast.dump` and bytecode. A run's next resume replaces them, if they still match. Nothing here may change.
"""

import ast
import dis
import hashlib
import inspect
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from typing import Any

from skerry.evaluators import hashing
from skerry.evaluators.hashing import codes_in, is_users_code, is_users_file, object_hash, plain, text_hash
from skerry.evaluators.registry import kind_of
from skerry.evaluators.repository.git import git_files
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.worker.file_log import Use
from skerry.evolve.code.syntax import parse_python, without_docstrings
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.system.files import read_text

_FILE, _OUTSIDE, _GRANT = "file ", "outside file ", "sandbox.read "
_PYTHONS = (None, 11, 12, 13)  # A run does not say which Python made its dumps. None is the one that runs now.


def changes(problem: Problem, settings: Settings, stored: Mapping[str, str]) -> list[str]:
    """Name the parts of an old digest that no longer match the problem."""
    changed, common = list(stored), _digest(problem, settings)
    for python in _PYTHONS:
        if changed:
            now = common | _files(problem, settings, stored, python)
            changed = [part for part in changed if now.get(part) != stored[part]]
    return changed


def files_read(problem: Problem, stored: Mapping[str, str]) -> list[tuple[Use, Path]]:
    """The files that an old digest lists."""
    return [(Use.READ, place) for part, value in stored.items() for place in _places(part, value, problem.folder)]


def _digest(problem: Problem, settings: Settings) -> dict[str, str]:
    parts = {
        "seed": text_hash("\0".join(problem.seeds)),
        "direction": text_hash(json.dumps([problem.direction, dict(problem.objectives)])),
        "parameters": text_hash(json.dumps(settings.parameters, sort_keys=True, default=str)),
        "judge.name": settings.judge.name or "",
        **kind_of(problem).digest(),
    }
    if not isinstance(problem.evaluate, Path):
        functions = list(filter(callable, (problem.evaluate, *problem.stages, problem.holdout, problem.benchmark)))
        parts["evaluator"] = text_hash("\0".join(part for each in functions for part in _code_parts(each, set())))
        parts["evaluator's bound values"] = object_hash(functions, {}, _parts_of)
    if isinstance(problem, RepositoryProblem):
        root, names = problem.table.path, regular_files(problem.listing)
        names = sorted(git_files(root).intersection(names) or names)
        hashes = (f"{name} {hashing.file_hash(root / name, exact=True)}" for name in names)
        parts["repository's files"] = text_hash("\0".join(hashes))
    return parts


def _files(problem: Problem, settings: Settings, stored: Mapping[str, str], python: int | None) -> dict[str, str]:
    parts = {"evaluator": _file_hash(problem.evaluate, python)} if isinstance(problem.evaluate, Path) else {}
    for part, value in stored.items():
        if {_file_hash(place, python) for place in _places(part, value, problem.folder)} == {value.partition(" ")[0]}:
            parts[part] = value
    grants: dict[str, list[str]] = {}
    for path in filter(is_users_file, settings.sandbox.read):
        name = "." if problem.folder and path.resolve() == problem.folder.resolve() else path.name
        grants.setdefault(_GRANT + name, []).append((_file_hash if path.is_file() else _folder_hash)(path, python))
    return parts | {name: " ".join(sorted(values)) for name, values in grants.items()}


def _places(part: str, value: str, folder: Path | None) -> list[Path]:
    if part.startswith(_FILE) and folder:
        return [folder / part.removeprefix(_FILE)]
    if not part.startswith(_OUTSIDE):
        return []
    moved = [Path(os.path.abspath(folder / value.partition(" ")[2]))] if folder else []
    return list(filter(os.path.isfile, [Path(part.removeprefix(_OUTSIDE)), *moved]))


def _folder_hash(root: Path, python: int | None) -> str:
    parts, room = [], 2**30
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not Path(folder, name, DATABASE).exists())
        for path in (Path(folder, name) for name in sorted(names) if name != "problem.toml"):
            if os.path.isfile(path) and is_users_file(path):
                room -= (size := path.stat().st_size)
                parts.append(f"{path.relative_to(root)} {_file_hash(path, python) if room >= 0 else size}")
    return text_hash("\0".join(parts))


def _file_hash(path: Path, python: int | None) -> str:
    if path.suffix == ".py":
        with suppress(InputError, SyntaxError):
            tree = without_docstrings(parse_python(text := read_text(path)))
            with suppress(RecursionError, ValueError):
                text = _dump(tree, python) if python else ast.dump(tree)
            return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()
    return hashing.file_hash(path, exact=True)


def _dump(node: Any, python: int) -> str:
    """What `ast.dump` gives in Python 3.11, in 3.12, which added `type_params`, and in 3.13, which omits `[]`."""
    if isinstance(node, list):
        return f"[{', '.join(_dump(item, python) for item in node)}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: getattr(node, name, None) for name in node._fields if name != "is_lazy"}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = [each for each in node.values if getattr(each, "value", None) != ""]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        fields["type_params"] = fields.get("type_params") or ([] if python == 12 else None)
    if not isinstance(node, ast.Constant | ast.MatchSingleton):
        fields = {name: value for name, value in fields.items() if value is not None and (python < 13 or value != [])}
    shown = (f"{name}={_dump(value, python)}" for name, value in fields.items() if (name, value) != ("kind", None))
    return f"{type(node).__name__}({', '.join(shown)})"


def _code_parts(function: Any, seen: set[int]) -> Iterator[str]:
    if not inspect.isfunction(function):
        yield type(function).__qualname__
        return
    seen.add(id(function))
    yield from _bytecode(function)
    names = [name for code in codes_in(function.__code__) for name in code.co_names]
    for value in (*_used(function, names), function.__defaults__):
        if inspect.isfunction(value) and value.__module__ == function.__module__ and id(value) not in seen:
            yield from _code_parts(value, seen)
        else:
            yield plain(value)


def _parts_of(value: Any) -> list[Any]:
    if inspect.isfunction(value) and is_users_code(value):
        steps = [step for code in codes_in(value.__code__) for step in dis.get_instructions(code)]
        names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        used = [item for item in _used(value, names) if not isinstance(item, PurePath)]
        return [*_bytecode(value), *used, value.__defaults__, value.__kwdefaults__]
    if inspect.isclass(value) and is_users_code(value):
        members = {name: item for name, item in vars(value).items() if name[:2] != "__" or inspect.isfunction(item)}
        return [members, *value.__bases__]
    return hashing.parts_of(value)


def _bytecode(function: FunctionType) -> Iterator[str]:
    for code in codes_in(function.__code__):
        constants = [plain(value) for value in code.co_consts if not isinstance(value, CodeType)]
        yield f"{code.co_code.hex()} {code.co_names} {constants}"


def _used(function: FunctionType, names: Iterable[str]) -> list[Any]:
    used = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            used.append(cell.cell_contents)
    return used
