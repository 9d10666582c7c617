"""Asking git which of a folder's files it tracks, and which it ignores."""

import os
import subprocess
import tempfile
import unicodedata
from functools import cached_property
from pathlib import Path, PurePosixPath

from skerry.evolve.errors import InputError

# A hook that runs Skerry sets these for its own repository.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_UNTRACKED = ("--others", "--exclude-standard")


def git_files(root: Path, *options: str) -> set[str]:
    """Name the files that `git ls-files` lists. There are none without git."""
    return _names(_git(root, "ls-files", "-z", *options))


def is_ignored(root: Path, path: Path) -> bool:
    """Tell whether git ignores one file, by a path from `root` that may lead out of it."""
    if ".." not in path.parts and not git_files(root):
        return GitView(root).ignores(str(path))
    return _git((root / path).parent, "check-ignore", "--quiet", "--", path.name) is not None


class GitView:
    """What git sees of a folder, by paths relative to it. A repository inside it needs a view of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._tracked = folder, git_files(folder)
        self._seen: set[str] | None = self._tracked | git_files(folder, *_UNTRACKED)
        if not self._seen:
            self._seen = _seen_without_a_repository(folder)

    def tracks(self, name: str) -> bool:
        return _composed(name) in self._tracked

    def ignores(self, name: str) -> bool:
        """Tell whether git ignores a file or a link. What git did not list counts as ignored."""
        if self._seen is None and os.path.basename(name) == ".gitignore":
            raise InputError(
                f"{self._folder / name} names files that must stay out of the working copy, and git could not be run "
                "to read it. Install git."
            )
        return self._seen is not None and _composed(name) not in self._seen

    def ignores_all_in(self, name: str) -> bool:
        """Tell whether git sees neither this path nor anything in it."""
        return self._seen is not None and _composed(name) not in self._seen_with_folders

    def stops_at(self, folder: str) -> bool:
        """Tell whether a folder is a submodule or another repository, which git lists without its files."""
        return _composed(folder) in (self._seen or ())

    @cached_property
    def _seen_with_folders(self) -> set[str]:
        return {str(path) for name in self._seen or () for path in (name, *PurePosixPath(name).parents)}


def _seen_without_a_repository(folder: Path) -> set[str] | None:
    """Ignore files also count in an unpacked archive, and in a repository that git refuses to open."""
    with tempfile.TemporaryDirectory(prefix="skerry-git-") as empty:
        if _git(folder, "init", "--quiet", "--bare", "--template=", empty) is None:
            return None
        own = folder / ".git" / "info" / "exclude"
        options = [*_UNTRACKED, f"--exclude-from={own}"] if os.path.isfile(own) else _UNTRACKED
        listed = _git(folder, f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", *options)
    return None if listed is None else _names(listed)


def git_environment() -> dict[str, str]:
    """The variables with which git finds a repository by its folder alone."""
    return {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}


def _git(folder: Path, *words: str) -> bytes | None:
    environment = git_environment()
    try:
        return subprocess.run(["git", *words], cwd=folder, env=environment, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def _names(listed: bytes | None) -> set[str]:
    return {_composed(name.removesuffix("/")) for name in os.fsdecode(listed or b"").split("\0") if name}


def _composed(name: str) -> str:
    """On macOS, git and the file system may spell an accent differently."""
    return unicodedata.normalize("NFC", name)
