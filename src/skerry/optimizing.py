"""`skerry optimize`: the problem of a repository and its benchmark, which is kept in the run's own folder."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from skerry.engine.needs import check_models
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.toolchains import without_compiling
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.reader import stored_record
from skerry.evolve.store.schema import PROBLEM
from skerry.evolve.system.files import read_toml, write_files
from skerry.problem_folder import problem_in
from skerry.starting import MANIFEST, completed, manifest_for

FIRST_TRY = {"samples": 24, "stop": {"cost": 2}}
_CHOSEN = ("edit", "test", "build", "exclude")
_OF_THE_PROBLEM = ("repository", "description")


def split_settings(layer: Mapping[str, Any]) -> tuple[Layer, Layer]:
    """Part what `--set` says about the problem from the run's settings."""
    own = {key: value for key, value in layer.items() if key in _OF_THE_PROBLEM}
    return own, {key: value for key, value in layer.items() if key not in own}


def require_model(out: Path, given: Mapping[str, Any]) -> None:
    """Refuse a first run whose model cannot be used, before the time for profiling is spent."""
    if stored_record(out).settings:
        return
    if not names_model(given):
        raise InputError(
            "Name a strong model, as in --model openai:NAME or --model anthropic:NAME, or a coding agent in "
            "agent.command. --dry-run shows the profile and the first prompt without one."
        )
    settings = validate(given)
    if settings.model or settings.server:
        check_models(settings)


def names_model(given: Mapping[str, Any]) -> bool:
    """Whether the settings say who makes the programs. The default local model is too small for a repository."""
    settings = validate(given)
    return bool(
        settings.model or settings.server or settings.agent.command or settings.adapter or settings.vllm.servers
    )


def problem_for(
    root: Path, out: Path, asked: Mapping[str, Any], given: Mapping[str, Any], say: Callable[[str], None], *, keep: bool
) -> Problem:
    """The problem that `asked` describes, as a part of a problem.toml. With `keep`, it is written into `out`.

    A run that has begun keeps the commands and functions that were chosen for it, unless others are asked for.
    """
    folder = out.resolve() / PROBLEM
    fresh = merge(manifest_for(folder, root, {}), FIRST_TRY)
    if validate(given).agent.command:  # A cap of its own would need agent.cost.
        del fresh["stop"]
    stored = read_toml(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    _refuse_another(out, folder, stored, fresh)
    if has_begun := bool(stored and stored_record(out).has_problem):
        manifest = merge(stored, _as_stored(root, asked, stored["repository"]))
    else:  # A start that failed chooses again, and keeps whatever else its user has added to the file.
        table = {key: value for key, value in stored.get("repository", {}).items() if key not in _CHOSEN}
        manifest = completed(folder, merge(fresh, stored | {"repository": table}, asked), given, say)
    problem = problem_in(folder, manifest)
    if keep and manifest != stored:
        _write(out, root, manifest)
    assert isinstance(problem, RepositoryProblem)
    return replace(problem, is_proved=not has_begun and "edit" not in asked["repository"])


def _as_stored(root: Path, asked: Mapping[str, Any], table: Mapping[str, Any]) -> Layer:
    """A repeated command names the benchmark as it was typed, and the file holds it without its compiling."""
    timed = without_compiling(root.expanduser(), asked["repository"]["benchmark"])[1]
    return merge(asked, {"repository": {"benchmark": timed}} if timed == table.get("benchmark") else {})


def _refuse_another(out: Path, folder: Path, stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> None:
    def root_of(manifest: Mapping[str, Any]) -> Path:
        return (folder / str(manifest.get("repository", {}).get("path"))).resolve()

    if root_of(stored) != root_of(fresh) and (stored or stored_record(out).has_problem):
        raise InputError(f"{out} holds a run of another problem. Choose another folder with --out.")


def _write(out: Path, root: Path, manifest: Mapping[str, Any]) -> None:
    texts = {f"{PROBLEM}/{MANIFEST}": tomli_w.dumps(manifest)}
    if root.resolve() in out.resolve().parents and not out.exists():  # The run must not show in `git status`.
        texts[".gitignore"] = "*\n"
    try:
        write_files(out, texts)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
