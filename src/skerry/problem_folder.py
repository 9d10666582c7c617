"""Reading a problem from a folder."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from skerry.evaluators.repository.problem import read_repository
from skerry.evaluators.repository.table import Repository
from skerry.evolve.code.blocks import join_files
from skerry.evolve.config.loading import anchored, validate
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import PROBLEM
from skerry.evolve.system.files import read_text, read_toml


class Manifest(BaseModel):
    """The keys of problem.toml that describe the problem. All others are run settings."""

    description: str = ""
    direction: str = ""
    objectives: dict[str, str] = {}
    seeds: list[str] = []
    files: list[str] = []
    suffix: Annotated[str, Field(pattern=r"^\.?\w+$")] = ".py"
    benchmark: str | None = None
    repository: Repository | None = None
    best_known: float | None = None
    best_known_source: str = ""


def read_folder(folder: Path) -> Problem:
    """Build a Problem from a folder: a seed and an evaluator.py, or a repository, with problem.toml. No code is run."""
    folder = folder.resolve()
    path = folder / "problem.toml"
    return problem_in(folder, read_toml(path) if path.exists() else {})


def problem_in(folder: Path, table: Mapping[str, Any]) -> Problem:
    """The problem of a folder whose problem.toml holds this table."""
    path = folder / "problem.toml"
    if "repository" not in table and not (folder / "evaluator.py").is_file():
        raise InputError(f"{folder} has no evaluator.py. `skerry init DIR` makes a problem to start from.")
    manifest = _manifest(table, path)
    settings = anchored({key: value for key, value in table.items() if key not in Manifest.model_fields}, folder)
    validate(
        settings,
        origin=path,
        others=[*Manifest.model_fields, *(f"repository.{key}" for key in Repository.model_fields)],
    )
    fields: dict[str, Any] = manifest.model_dump(include={"direction", "objectives", "best_known"})
    fields |= {"description": manifest.description.strip(), "settings": settings}
    fields["name"] = folder.parent.name if manifest.repository and folder.name == PROBLEM else folder.name
    if manifest.repository:
        if strays := manifest.model_fields_set & {"seeds", "files", "suffix", "benchmark"}:
            raise InputError(f"{path} has a [repository], so it cannot have the top-level key {min(strays)}.")
        return read_repository(folder, manifest.repository, **fields)

    seeds = [folder / name for name in manifest.seeds] or _lone_seed(folder, required=not fields["description"])
    filename = f"program{seeds[0].suffix}" if seeds else f"program.{manifest.suffix.removeprefix('.')}"
    if manifest.files and not seeds:
        raise InputError(f"`files` in {path} names further files of a seed, and {folder} has no seed.")
    others = {_inside(name, filename): read_text(folder / name) for name in manifest.files}
    sources = [join_files({filename: read_text(seed), **others}) for seed in seeds]
    return Problem(sources or None, folder / "evaluator.py", benchmark=manifest.benchmark, filename=filename, **fields)


def _manifest(table: Mapping[str, Any], path: Path) -> Manifest:
    try:
        return Manifest.model_validate(table)
    except ValidationError as error:
        detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        key, reason = ".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            hint = suggestion(str(detail["loc"][-1]), Repository.model_fields)
            raise InputError(f"Unknown key {key} in {path}. {hint} Top-level keys go above [repository].") from None
        raise InputError(f"Bad value for {key} in {path}: {reason}.") from None


def _lone_seed(folder: Path, *, required: bool) -> list[Path]:
    found = [folder / "seed.py"] if (folder / "seed.py").exists() else sorted(folder.glob("seed.*"))
    if len(found) > 1 or (required and not found):
        raise InputError(
            f"{folder} needs one seed program: seed.py, or seed.c and the like. "
            "Without any, it needs a `description` in problem.toml."
        )
    return found


def _inside(name: str, main: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or str(path) in (main, "evaluator.py"):
        raise InputError(f"`files` cannot hold {name}: it takes further files inside the problem's folder.")
    return str(path)
