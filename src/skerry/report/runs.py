"""The runs in the folders that a report is asked for."""

from collections.abc import Sequence
from pathlib import Path

from skerry.compare.layout import runs_in


def labelled_runs(folders: Sequence[Path]) -> list[tuple[str, str, Path]]:
    """List the arm, a label and the folder of every run in these run folders or comparison folders.

    The page's address names a run by its label, so a label is unique and stays as more runs begin.
    """
    distinct = {folder.resolve(): folder for folder in folders}.values()
    found = [(arm, runs, folder) for folder in distinct for arm, runs in runs_in(folder).items()]
    names = [arm for arm, _, _ in found]
    runs = []
    for name, paths, folder in found:
        arm = name if names.count(name) == 1 else str(folder if paths == [folder] else folder / name)
        runs += [(arm, arm if paths == [folder] else f"{arm}, {path.name}", path) for path in paths]
    return runs
