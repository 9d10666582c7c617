"""A worker's private copy of a repository, in which candidates build, test and write what they like."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from skerry.evaluators.sandbox import scratch

# Each relative path with the file that it is a copy of, or None for a folder, which comes before its contents.
Tree = dict[str, str | None]
_CLOCK_TICK_SECONDS = 0.011


def tree_of(folder: Path) -> Tree:
    """Describe a folder whose own files are the originals."""
    return {name: None if stat.S_ISDIR(status.st_mode) else f"{folder}/{name}" for name, status in _walk(folder)}


class WorkingCopy:
    """A folder that is brought from one state to the next by copying only what differs.

    A change is known by the time at which the file's inode changed, which a program cannot set. Links are never
    followed, and no process of a candidate may be running.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[str, tuple[str, int, int]] = {}

    def restore(self, tree: Tree) -> None:
        """Make the folder hold exactly this tree."""
        kept = set()
        for name, status in _walk(self.folder):
            is_folder = stat.S_ISDIR(status.st_mode)
            if name in tree and (tree[name] is None if is_folder else self._is_copy(name, status, tree[name])):
                kept.add(name)
            else:
                scratch.remove(f"{self.folder}/{name}")
        for name, original in tree.items():
            if name not in kept:
                self._create(name, original)
        if len(kept) < len(tree):
            time.sleep(_CLOCK_TICK_SECONDS)  # A change within the same tick would leave the file's time as it is.

    def save(self, store: Path) -> Tree:
        """Describe the folder as it is now, and put the files that have changed into `store`."""
        tree: Tree = {}
        for number, (name, status) in enumerate(_walk(self.folder)):
            original = self._copies.get(name, ("",))[0]
            if stat.S_ISDIR(status.st_mode):
                tree[name] = None
            elif self._is_copy(name, status, original):
                tree[name] = original
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                tree[name] = shutil.copy2(self.folder / name, f"{store}/{number}", follow_symlinks=False)
        return tree

    def changed(self) -> list[str]:
        """Name the regular files that are not as `restore` left them."""
        files = ((name, status) for name, status in _walk(self.folder) if stat.S_ISREG(status.st_mode))
        return [name for name, status in files if not self._is_copy(name, status, self._copies.get(name, ("",))[0])]

    def _is_copy(self, name: str, status: os.stat_result, original: str | None) -> bool:
        return self._copies.get(name) == (original, status.st_ino, status.st_ctime_ns)

    def _create(self, name: str, original: str | None) -> None:
        path = f"{self.folder}/{name}"
        if original is None:
            os.mkdir(path)
        else:
            status = os.lstat(shutil.copy2(original, path, follow_symlinks=False))
            self._copies[name] = original, status.st_ino, status.st_ctime_ns


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every entry. A folder that the caller removes is not entered, and one that was locked is opened."""
    waiting = [""]
    while waiting:
        if os.path.isdir(path := f"{root}/{(folder := waiting.pop())}"):
            os.chmod(path, 0o755)
            for entry in list(os.scandir(path)):
                yield folder + entry.name, (status := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(status.st_mode):
                    waiting.append(f"{folder}{entry.name}/")
