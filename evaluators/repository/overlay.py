"""Adding, replacing and deleting files of a tree."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from skerry.evaluators.repository.working_copy import Tree

Overlay = Mapping[str, str | None]  # Each relative path with the file that it becomes a copy of, or None to delete it.


def overlaid(tree: Tree, overlay: Overlay) -> Tree:
    """The tree after these changes. A folder goes with its last file, as it does in git."""
    if not overlay:
        return tree
    tree = {name: file for name, file in tree.items() if name not in overlay or file is None}
    emptied = {folder for name in overlay for folder in folders_above(name)}
    emptied -= {folder for name in tree.keys() - emptied for folder in folders_above(name)}
    tree = {name: file for name, file in tree.items() if name not in emptied}
    for name, file in overlay.items():
        if file:
            tree |= {**dict.fromkeys(folders_above(name)), name: file}
    return tree


def folders_above(name: str) -> list[str]:
    """The folders that hold a relative path, the outermost first."""
    return [str(folder) for folder in reversed(PurePosixPath(name).parents[:-1])]
