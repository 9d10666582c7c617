"""`skerry init`: writing a new problem's folder."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomli_w

from skerry.engine.profiling import choose_edits
from skerry.evaluators.repository.built import is_environment
from skerry.evaluators.repository.toolchains import commands_for
from skerry.evolve.errors import InputError
from skerry.problem_folder import problem_in

MANIFEST = "problem.toml"
_STARTER = Path(__file__).with_name("starter")


def write_starter(folder: Path) -> list[str]:
    """Write a small working problem, and return the names of its files."""
    return _write(folder, {name: (_STARTER / name).read_text() for name in ("seed.py", "evaluator.py", MANIFEST)})


def write_for_repository(
    folder: Path, root: Path, table: Mapping[str, Any], direction: str | None, say: Callable[[str], None]
) -> list[str]:
    """Write the problem.toml of a repository, once its paths and names are known to exist."""
    _refuse_taken(folder, [MANIFEST])
    manifest = manifest_for(folder, root, table) | ({"direction": direction} if direction else {})
    if not table.get("edit"):
        manifest = completed(folder, manifest, {}, say)
    problem_in(folder.resolve(), manifest)
    return _write(folder, {MANIFEST: tomli_w.dumps(manifest)})


def manifest_for(folder: Path, root: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    """The contents of a problem.toml in `folder`, with the repository's own Python and the keys that are not None."""
    home, root = folder.resolve(), root.expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"The repository {root} is not a folder.")
    # A path that shares only the root with the folder would not survive a move any better for being relative.
    path = root if os.path.commonpath([home, root]) == os.sep else os.path.relpath(root, home)
    given = {key: value for key, value in table.items() if value is not None}
    manifest: dict[str, Any] = {"description": "", "repository": {"path": str(path), **given}}
    if environment := _environment_of(root):
        inside = environment.parent == root
        manifest["sandbox"] = {"python": os.path.join(path, environment.name) if inside else str(environment)}
    return manifest


def completed(
    folder: Path, manifest: Mapping[str, Any], given: Mapping[str, Any], say: Callable[[str], None]
) -> dict[str, Any]:
    """The manifest with the project's usual commands, and with its hottest functions, where it names none."""
    table = dict(manifest["repository"])
    if not table.get("benchmark"):
        raise InputError("Give --benchmark, whose profile shows what to edit, or name that with --edit FILE[:NAME].")
    python = given.get("sandbox", {}).get("python") or manifest.get("sandbox", {}).get("python")
    root, has_pytest = (folder / table["path"]).resolve(), _has_pytest(folder / python if python else None)
    found = commands_for(root, table["benchmark"], table.get("test"), table.get("build"), has_pytest=has_pytest)
    for notice in found.notices:
        say(notice)
    table |= {"benchmark": found.benchmark, "build": found.build, "test": found.test}
    table |= {"exclude": found.exclude} if found.exclude and "exclude" not in table else {}
    edit = table.get("edit") or choose_edits(folder, {**manifest, "repository": table}, given, say)
    return {**manifest, "repository": table | {"edit": edit}}


def _environment_of(root: Path) -> Path | None:
    """The repository's own virtual environment, or else the active one, unless Skerry runs in it."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    candidates = [root / ".venv", root / "venv", *([Path(active)] if active else [])]
    found = next(
        (
            one
            for one in candidates
            if is_environment(one) or ((one / "conda-meta").is_dir() and (one / "bin/python").exists())
        ),
        None,
    )
    return None if not found or found.samefile(sys.prefix) else found


def _has_pytest(python: Path | None) -> bool:
    if not python:
        return find_spec("pytest") is not None
    prefix = python if python.is_dir() else python.parent.parent
    return any(prefix.glob("lib/python*/*-packages/pytest"))


def _refuse_taken(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder.")


def _write(folder: Path, texts: Mapping[str, str]) -> list[str]:
    _refuse_taken(folder, texts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return list(texts)
