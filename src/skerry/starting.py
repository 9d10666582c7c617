"""`skerry init`: writing a new problem's folder."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from skerry.evaluators.repository.built import is_environment
from skerry.evolve.errors import InputError
from skerry.problem_folder import problem_in

_STARTER = Path(__file__).with_name("starter")


def write_starter(folder: Path) -> list[str]:
    """Write a small working problem, and return the names of its files."""
    return _write(folder, {name: (_STARTER / name).read_text() for name in ("seed.py", "evaluator.py", "problem.toml")})


def write_for_repository(folder: Path, root: Path, table: Mapping[str, Any], direction: str | None) -> list[str]:
    """Write the problem.toml of a repository, once its paths and names are known to exist."""
    home, root = folder.resolve(), root.expanduser().resolve()
    # A path that shares only the root with the folder would not survive a move any better for being relative.
    path = root if os.path.commonpath([home, root]) == os.sep else os.path.relpath(root, home)
    manifest: dict[str, Any] = {"description": "", **({"direction": direction} if direction else {})}
    manifest["repository"] = {"path": str(path), **{key: value for key, value in table.items() if value}}
    if environment := _environment_of(root):
        inside = environment.parent == root
        manifest["sandbox"] = {"python": os.path.join(path, environment.name) if inside else str(environment)}
    problem_in(home, manifest)
    return _write(folder, {"problem.toml": tomli_w.dumps(manifest)})


def _environment_of(root: Path) -> Path | None:
    """The repository's own virtual environment, or else the active one, unless Skerry runs in it."""
    active = os.environ.get("VIRTUAL_ENV")
    found = next(filter(is_environment, [root / ".venv", root / "venv", *([Path(active)] if active else [])]), None)
    return None if not found or found.samefile(sys.prefix) else found


def _write(folder: Path, texts: Mapping[str, str]) -> list[str]:
    if taken := [name for name in texts if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return list(texts)
