"""The runs in the folders that a report is asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skerry.compare.layout import runs_in
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.schema import DATABASE, INBOX
from skerry.explain.layout import FOLDER, RESULT


class LabelledRun(NamedTuple):
    """The page's address names a run by its label, so a label is unique and stays as more runs begin."""

    arm: str
    label: str
    folder: Path


def distinct(folders: Sequence[Path]) -> list[Path]:
    """Leave out any folder that was named before."""
    return list({folder.resolve(): folder for folder in folders}.values())


def labelled_runs(folders: Sequence[Path]) -> list[LabelledRun]:
    """List every run in these run folders or comparison folders."""
    found = [(arm, runs, folder) for folder in distinct(folders) for arm, runs in runs_in(folder).items()]
    names = [arm for arm, _, _ in found]
    runs = []
    for name, paths, folder in found:
        arm = name if names.count(name) == 1 else str(folder if paths == [folder] else folder / name)
        for path in paths:
            place = path.relative_to(folder).parts  # ([PROBLEM,] ARM, SEED) in a comparison, and else empty
            runs.append(LabelledRun(arm, ", ".join([*place[:-2], arm, *place[-1:]]), path))
    return runs


def stamp(folder: Path) -> object:
    """Give a value that changes whenever a stopped run does, or None for a run that is live."""
    if is_locked(folder):
        return None
    try:
        paths = (folder / name for name in (DATABASE, f"{DATABASE}-wal", INBOX, f"{FOLDER}/{RESULT}"))
        states = [path.stat() for path in paths if path.exists()]
    except OSError:
        return None
    return tuple((state.st_ino, state.st_mtime_ns, state.st_size) for state in states if state.st_size)
