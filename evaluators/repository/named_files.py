"""The ignored files that a repository's commands name. People often keep a benchmark and its input out of git."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skerry.evaluators.credentials import is_credential
from skerry.evaluators.repository.selection import list_repository
from skerry.evolve.config.fields import listed_if_one
from skerry.evolve.errors import listed


def with_named_files(root: Path, table: Mapping[str, Any], say: Callable[[str], None]) -> list[str]:
    """A table's `include`, and the left-out files that its commands name. Credentials are never added."""
    include, exclude = (listed_if_one(table.get(key) or []) for key in ("include", "exclude"))
    commands = " ".join(table.get(key) or "" for key in ("build", "test", "benchmark", "holdout"))
    paths = dict.fromkeys(Path(os.path.normpath(word)) for word in re.findall(r"[\w./+@-]+", commands))
    files = [path for path in paths if not str(path).startswith(("/", "..")) and os.path.isfile(root / path)]
    left_out = list_repository(root, exclude, [], include).left_out if files else []
    named = [str(path) for path in files if any(map(path.is_relative_to, left_out)) and not _is_private(root, path)]
    if named:
        unseen = "no prompt shows it until git tracks it"
        say(f"Git ignores {listed(named)}, which a command names. The commands get it, and {unseen}.")
    return [*include, *named]


def _is_private(root: Path, path: Path) -> bool:
    return (root / path).is_symlink() or any(is_credential(root / one) for one in (path, *path.parents[:-1]))
