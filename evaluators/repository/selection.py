"""Choosing the files of a repository that its working copy gets."""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from skerry.evaluators.credentials import is_credential
from skerry.evaluators.repository.built import holds_dependencies, holds_outputs, is_built_in_place, is_environment
from skerry.evaluators.repository.git import GitView
from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import DATABASE

MAX_FILES, MAX_BYTES = 200_000, 4 * 10**9
_MAX_LEFT_OUT = 20_000  # After this many files of a left-out folder, the rest of it is taken to be data too.
_NEVER_COPIED = {".git", ".hg", ".svn", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}
_NEVER_COPIED.add("CMakeCache.txt")  # It would have CMake build the user's own folder.
_BACKUP = re.compile(r"[.#]?(.+?)(?:[~#]|(?<=\.py)c|\.(?:sw[a-p]|bak|orig|old|save|backup))")


class Listing(dict[str, os.stat_result]):
    """The files, links and folders of a working copy by relative path, each folder before its contents.

    Attributes:
        ignored: The entries that git ignores or that are named as credentials. No prompt may show them.
        included: Those of them that `include` names.
        untracked: The other files that git does not track, which may be their owner's scratch work.
        left_out: The paths that `include` could bring back. A folder stands for all that is in it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.ignored: set[str] = set()
        self.included: set[str] = set()
        self.untracked: set[str] = set()
        self.left_out: list[str] = []


def list_repository(
    root: Path, exclude: Sequence[str], private: Sequence[Path], include: Sequence[str] = (), edit: Collection[str] = ()
) -> Listing:
    """List a repository without version control, caches, runs, the `private` paths and what is inside an environment.

    Of what git ignores, and of credentials that it does not track, it has only dependencies, build outputs and what
    `include` names. A file that `edit` names in full is no credential, whatever its name.
    """
    selection = _Selection(root, _patterns(exclude), set(map(str, private)), _patterns(include), _patterns(edit))
    try:
        selection.add_contents("", _Place(GitView(root)))
    except OSError as error:
        raise unreadable(error) from None
    selection.drop_copies()
    for pattern in _patterns(include):
        if not any(_matches(name, [pattern]) for name in selection.listing):
            raise InputError(
                f"repository.include names {pattern}, which is not in {root}, or is excluded or never copied. "
                "Its paths are relative to that folder."
            )
    return selection.listing


def unreadable(error: OSError) -> InputError:
    """The error for a file that cannot be copied."""
    return InputError(f"Cannot copy {error.filename}: {error.strerror}. repository.exclude can leave it out.")


@dataclass(frozen=True)
class _Place:
    """What holds for all that lies in one folder."""

    git: GitView
    git_root: str = ""
    is_included: bool = False
    has_dependencies: bool = False
    has_outputs: bool = False
    has_credentials: bool = False


class _Selection:
    """One walk through a repository."""

    def __init__(
        self, root: Path, exclude: Sequence[str], private: set[str], include: Sequence[str], edit: Collection[str]
    ) -> None:
        self._root, self._exclude, self._private, self._include, self._edit = root, exclude, private, include, edit
        self.listing, self._bytes = Listing(), 0
        self._sizes_left_out: dict[str, int] = {}
        self._may_be_copies: list[str] = []

    def add_contents(self, folder: str, place: _Place) -> None:
        kept, left_out = len(self.listing), len(self._sizes_left_out)
        is_ignored = bool(folder) and place.git.ignores_all_in(folder.removeprefix(place.git_root).rstrip("/"))
        for entry in sorted(os.scandir(self._root / folder), key=lambda entry: entry.name):
            name = folder + entry.name
            if entry.name in _NEVER_COPIED or entry.path in self._private or _matches(name, self._exclude):
                continue
            is_data = is_ignored and len(self.listing) == kept and len(self._sizes_left_out) - left_out > _MAX_LEFT_OUT
            if is_data and not self._may_include(name):
                continue
            if entry.is_dir(follow_symlinks=False):
                if not os.path.exists(self._root / name / DATABASE):
                    self._add_folder(name, entry.stat(follow_symlinks=False), place)
            elif entry.is_symlink() or entry.is_file():
                self._add_file(name, entry.stat(follow_symlinks=False), place)

    def drop_copies(self) -> None:
        """Leave out what gives a left-out file another name: a link to it, its backup, or a build's copy of it."""
        sizes = {(PurePosixPath(name).name, size) for name, size in self._sizes_left_out.items() if size}
        for name in self._may_be_copies:
            path, status = self._root / name, self.listing[name]
            if stat.S_ISLNK(status.st_mode):
                target = Path(os.path.realpath(path))
                relative = os.path.relpath(target, self._root)
                is_outside = relative.startswith("../") and is_credential(target)
                is_copy = is_outside or relative in self._sizes_left_out or relative in self.listing.left_out
            elif backup := _BACKUP.fullmatch(path.name):
                is_copy = str(PurePosixPath(name).with_name(backup[1])) in self._sizes_left_out
            else:
                is_copy = name in self.listing.ignored and (path.name, status.st_size) in sizes
            if is_copy:
                del self.listing[name]
                self.listing.ignored.discard(name)
                self.listing.left_out.append(name)

    def _add_folder(self, name: str, status: os.stat_result, place: _Place) -> None:
        """A folder of which every file is left out goes too, as it would in a fresh clone."""
        listing, path = self.listing, self._root / name
        listing[name] = status
        if is_environment(path):
            return
        kept, left_out, inner = len(listing), len(listing.left_out), self._entered(name, place)
        try:
            self.add_contents(f"{name}/", inner)
        except PermissionError:
            if inner.is_included or not place.git.ignores_all_in(name.removeprefix(place.git_root)):
                raise
            listing.left_out.append(name)
        is_needed = inner.is_included or inner.has_outputs or inner.has_dependencies
        if len(listing) == kept and len(listing.left_out) > left_out and not is_needed:
            del listing[name]
            listing.left_out[left_out:] = [name]

    def _entered(self, name: str, place: _Place) -> _Place:
        path = self._root / name
        if place.git.stops_at(name.removeprefix(place.git_root)):
            place = replace(place, git=GitView(path), git_root=f"{name}/")
        return replace(
            place,
            is_included=place.is_included or _matches(name, self._include),
            has_dependencies=place.has_dependencies or holds_dependencies(path),
            has_outputs=place.has_outputs or holds_outputs(path),
            has_credentials=place.has_credentials or (not place.has_dependencies and is_credential(path)),
        )

    def _add_file(self, name: str, status: os.stat_result, place: _Place) -> None:
        listing, in_git = self.listing, name.removeprefix(place.git_root)
        is_ignored, is_tracked = place.git.ignores(in_git), place.git.tracks(in_git)
        is_secret = self._is_secret(name, place, is_tracked)
        is_wanted = place.is_included or _matches(name, self._include)
        if is_wanted:
            if is_secret or is_ignored:
                listing.included.add(name)
        elif is_secret or (is_ignored and not self._is_built(name, status, place)):
            listing.left_out.append(name)
            self._sizes_left_out[name] = status.st_size
            return
        elif not place.has_dependencies and (stat.S_ISLNK(status.st_mode) or not is_tracked):
            self._may_be_copies.append(name)
        if is_ignored or is_secret:
            listing.ignored.add(name)
        elif not (is_tracked or place.has_dependencies):
            listing.untracked.add(name)
        listing[name] = status
        self._bytes += status.st_size
        if len(listing) > MAX_FILES or self._bytes > MAX_BYTES:
            raise InputError(
                f"{self._root} has more than {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB. "
                "Name what the commands do not need in repository.exclude."
            )

    def _is_secret(self, name: str, place: _Place, is_tracked: bool) -> bool:
        """A tracked key is a test's fixture, and a package's `secrets.js` or `cacert.pem` is part of it."""
        own_name = os.path.basename(name)
        if is_tracked or name in self._edit:
            return own_name == ".env"
        if place.has_dependencies and not own_name.startswith("."):
            return False
        return place.has_credentials or is_credential(self._root / name)

    def _is_built(self, name: str, status: os.stat_result, place: _Place) -> bool:
        if place.has_dependencies or place.has_outputs:
            return True
        if stat.S_ISLNK(status.st_mode) and (path := self._root / name).is_dir():
            return holds_dependencies(path) or holds_outputs(path)
        return is_built_in_place(self._root, name)

    def _may_include(self, name: str) -> bool:
        """Tell whether `include` may name this path, or something in it."""
        starts = [re.split(r"[*?\[]", pattern)[0] for pattern in self._include]
        return any(name.startswith(one) or one.startswith(f"{name}/") for one in starts) or _matches(
            name, self._include
        )


def _patterns(given: Collection[str]) -> list[str]:
    return [pattern.removeprefix("./").strip("/") for pattern in given]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == one or fnmatch(name, one) or fnmatch(os.path.basename(name), one) for one in patterns)
