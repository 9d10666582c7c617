"""Finding a run's problem again, where it was or in the copy that the run keeps."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skerry.catalog import built_in, built_in_names, find_problem, holds_problem, location_of
from skerry.evaluators.credentials import is_credential
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.bundle import Bundle
from skerry.evaluators.registry import kind_of
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.reader import stored_record
from skerry.evolve.store.record import RunRecord
from skerry.evolve.store.schema import DATABASE, PROBLEM
from skerry.evolve.system.secrets import masked

MAX_COPY_MEGABYTES = 8
_MARK = ".copy"  # Without it, a folder of this name is the user's own.


def keep_copy(problem: Problem, folder: Path) -> None:
    """Copy a user's problem folder into the run's, if it is small and holds no key.

    Another engine's may hold keys, and a repository's is of no use without the repository, so those are left out.
    """
    home, copy = problem.folder, folder.resolve() / PROBLEM
    if not home or location_of(problem) in built_in_names() or Feature.COPY not in kind_of(problem).supports:
        return
    if home.is_relative_to(folder.resolve()) or (copy.exists() and not (copy / _MARK).exists()):
        return
    shutil.rmtree(copy, ignore_errors=True)
    with suppress(InputError, OSError):
        bundle = Bundle.pack(problem, MAX_COPY_MEGABYTES)
        texts = [content.decode(errors="replace") for content, _ in bundle.files.values()]
        if any(masked(text) != text for text in texts) or any(is_credential(home / name) for name in bundle.files):
            return
        copy.mkdir()
        (copy / _MARK).touch()
        bundle.unpack(copy)


def problem_of(folder: Path, named: Mapping[str, Path] | None = None) -> Problem:
    """The problem of the run in this folder. The run's copy serves if the problem's own folder is gone.

    The files in `named` take the place of those that the run remembers.
    """
    if not (record := stored_record(folder := folder.expanduser())).has_problem:
        if (folder / DATABASE).exists():
            raise InputError(f"{folder / DATABASE} is empty or damaged. Restore it, or start a run in another folder.")
        raise InputError(f"{folder} holds no run to go on with. Start one with `skerry run PROBLEM --out {folder}`.")
    location, files = _location_in(record)
    if not location:
        raise InputError(f"The problem of {folder} was made in Python. Call skerry.run with it and this folder again.")
    if location in built_in_names() and not named:
        return built_in(location)
    if not holds_problem(Path(location)) and (folder / PROBLEM / _MARK).exists():
        return find_problem(folder / PROBLEM, named)
    if location not in built_in_names() and not Path(location).is_dir():
        raise InputError(f"The problem was in {location}, which is gone. Use `skerry run PROBLEM --out {folder}`.")
    return find_problem(location, {**files, **(named or {})})


def problem_to_run(problem: str, out: Path | None, named: Mapping[str, Path]) -> Problem:
    """Find a problem. If the run in `out` is of the same folder, its files need not be named again."""
    home = Path(problem).expanduser().resolve()
    location, files = _location_in(stored_record((out or Path("runs", home.name)).expanduser()))
    return find_problem(problem, {**files, **named} if location == str(home) else named)


def _location_in(record: RunRecord) -> tuple[str | None, dict[str, Path]]:
    location = record.problem.location if record.has_problem else None
    if not isinstance(location, Mapping):
        return location, {}
    folder = location["folder"]
    return folder, {role: Path(folder, path) for role, path in location.items() if role != "folder"}
