"""Reading a problem from a folder."""

from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from skerry.evolve.code.blocks import join_files
from skerry.evolve.config.loading import anchored, validate
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text, read_toml


class Manifest(BaseModel):
    """The keys of problem.toml that describe the problem. All others are run settings."""

    description: str = ""
    direction: str = ""
    objectives: dict[str, str] = {}
    seeds: list[str] = []
    files: list[str] = []
    suffix: Annotated[str, Field(pattern=r"^\.?\w+$")] = ".py"
    best_known: float | None = None
    best_known_source: str = ""


def read_folder(folder: Path) -> Problem:
    """Build a Problem from a folder with a seed, an evaluator.py and an optional problem.toml. No code is run."""
    folder = folder.resolve()
    if not (folder / "evaluator.py").is_file():
        raise InputError(f"{folder} has no evaluator.py. `skerry init DIR` makes a problem to start from.")
    path = folder / "problem.toml"
    table = read_toml(path) if path.exists() else {}
    try:
        manifest = Manifest.model_validate(table)
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(f"Bad value for {detail['loc'][0]} in {path}: {detail['msg']}.") from None
    settings = anchored({key: value for key, value in table.items() if key not in Manifest.model_fields}, folder)
    validate(settings, origin=path, others=Manifest.model_fields)

    seeds = [folder / name for name in manifest.seeds] or _lone_seed(folder, required=not manifest.description.strip())
    filename = f"program{seeds[0].suffix}" if seeds else f"program.{manifest.suffix.removeprefix('.')}"
    if manifest.files and not seeds:
        raise InputError(f"`files` in {path} names further files of a seed, and {folder} has no seed.")
    others = {_inside(name, filename): read_text(folder / name) for name in manifest.files}
    return Problem(
        [join_files({filename: read_text(seed), **others}) for seed in seeds] or None,
        folder / "evaluator.py",
        description=manifest.description.strip(),
        direction=manifest.direction,
        objectives=manifest.objectives,
        settings=settings,
        name=folder.name,
        filename=filename,
        best_known=manifest.best_known,
    )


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
