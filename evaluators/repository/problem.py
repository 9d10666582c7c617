"""A problem whose seed is part of a repository."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skerry.evaluators.conduct.breaches import metric_label
from skerry.evaluators.conduct.rules import FOR_PROMPTS
from skerry.evaluators.credentials import is_credential
from skerry.evaluators.repository.built import is_environment
from skerry.evaluators.repository.description import describe
from skerry.evaluators.repository.edits import EditedFile, find_edited, source_of
from skerry.evaluators.repository.git import is_ignored
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.parts.part import Role
from skerry.evaluators.repository.selection import Listing, list_repository
from skerry.evaluators.repository.table import Repository
from skerry.evaluators.repository.toolchains import without_compiling
from skerry.evaluators.repository.withheld import private_keys
from skerry.evolve.config.loading import Layer, merge
from skerry.evolve.config.presets import REPOSITORY_LIMITS
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.secrets import protect


@dataclass(frozen=True, kw_only=True)
class RepositoryProblem(Problem):
    """Its `evaluate` names the folder's evaluator.py, which need not exist."""

    table: Repository
    listing: Listing
    edited: Sequence[EditedFile]
    keys: Sequence[str] = field(default=(), repr=False)  # These were found in its private files.
    is_proved: bool = False  # Choosing what to edit has just shown that its checks can fail.

    @property
    def is_timed(self) -> bool:
        return self.table.is_timed

    @property
    def needs_proof(self) -> bool:
        return not self.is_proved

    @property
    def disk_bytes(self) -> int:
        """The room that a copy of the repository takes, if each file wastes a block."""
        return sum(status.st_size + 4096 for status in self.listing.values())

    @property
    def notices(self) -> list[str]:
        notices = [] if self.table.test else ["The repository has no `test` command, so no test checks a candidate."]
        label = metric_label(self.table.metric)
        for outline in (Outline(file, self.table) for file in self.edited):
            if any(part.role is Role.STATEMENT for part in outline.frozen):
                notices.append(
                    f"Editable code in {outline.file.name} prints `{label}`. That statement is frozen, but a candidate "
                    "can change how its figure is computed. Keep the evaluation outside what `edit` names."
                )
        return notices

    def rules(self, checks: Checks) -> str:
        rules = ["Tests, doctests and benchmarks must stay as they are.", FOR_PROMPTS]
        if self.table.metric:
            rules.append("It must not print the score.")
        if self.is_timed and checks.behaviour and not (self.folder and (self.folder / "evaluator.py").exists()):
            rules.append(
                "Results, exceptions, changes to arguments and printed text must be the original's, also for empty, "
                "negative, tied and non-ASCII inputs."
            )
        return " ".join([*rules, super().rules(checks)]).strip()

    def defaults(self, given: Mapping[str, Any]) -> Layer:
        return merge({"limits": REPOSITORY_LIMITS}, self.settings)


def read_repository(folder: Path, table: Repository, description: str = "", **fields: Any) -> RepositoryProblem:
    """Check the table of the problem in `folder` against its repository. `fields` are further ones of Problem."""
    root, evaluator = (folder / table.path.expanduser()).resolve(), folder / "evaluator.py"
    if not root.is_dir():
        raise InputError(f"The repository {root} is not a folder.")
    if not table.benchmark and not evaluator.is_file():
        raise InputError("A repository needs a `benchmark` command, or an evaluator.py beside its problem.toml.")
    for command in (table.build, table.test, table.benchmark, table.holdout):
        refuse_absolute_paths(command, root)
    table = table.model_copy(update={"path": root})
    if table.is_timed and "build" not in table.model_fields_set:
        build, benchmark = without_compiling(root, table.benchmark)
        table = table.model_copy(update={"build": build, "benchmark": benchmark})
    private, edit = [folder, evaluator, folder / "problem.toml"], [entry.partition(":")[0] for entry in table.edit]
    listing = list_repository(root, table.exclude, private, table.include, edit)
    _refuse_ignored(root, listing, {"edit": edit, "show": table.show})
    files = [name for name in regular_files(listing) if name not in listing.ignored]
    edited = find_edited(root, files, table.edit)
    keys = private_keys(root, listing, public="".join([str(root), str(folder), *(file.original for file in edited)]))
    protect(*keys)
    return RepositoryProblem(
        source_of(edited),
        evaluator,
        description=describe(table, files, edited, description),
        filename=edited[0].name,
        table=table,
        listing=listing,
        edited=edited,
        keys=keys,
        **fields,
    )


def _refuse_ignored(root: Path, listing: Listing, named: Mapping[str, Sequence[str]]) -> None:
    """Prompts show what these keys name, and follow a link to do so."""
    left_out = set(listing.left_out)
    for key, names in named.items():
        for name in names:
            path = Path(os.path.relpath(os.path.realpath(root / name), root))
            is_private = str(path) in listing.ignored or not left_out.isdisjoint(map(str, (path, *path.parents)))
            if is_private or (str(path) not in listing and _is_private(root, path)):
                raise InputError(
                    f"`{key}` names {name}, which git ignores or which may hold keys, so no prompt can show it. "
                    "If it is not private, let git track it."
                )


def _is_private(root: Path, path: Path) -> bool:
    """Judge a file that is not in the working copy, because it is excluded or lies outside the repository."""
    return (root / path).is_file() and (is_credential(root / path) or ".git" in path.parts or is_ignored(root, path))


def refuse_absolute_paths(command: str, root: Path) -> None:
    """Raise InputError if a command would reach past the working copy, to the repository itself."""
    for match in re.finditer(rf"(?<![\w./-]){re.escape(str(root))}(?:/([^/\s]*)|(?![\w.-]))", command):
        if not (match[1] and is_environment(root / match[1])):
            raise InputError(
                f"The command `{command}` names {root}, and so would not see a candidate's changes. "
                "It runs in a copy of that folder: write its paths relative to it."
            )
