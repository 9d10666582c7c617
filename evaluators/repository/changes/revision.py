"""Finding how a working tree differs from a git revision. Only git's commands that write nothing are used."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skerry.evaluators.repository.built import holds_dependencies, holds_outputs, is_built_in_place
from skerry.evaluators.repository.git import git_environment, git_files
from skerry.evaluators.repository.overlay import folders_above
from skerry.evaluators.repository.selection import Listing, unreadable
from skerry.evolve.errors import InputError

_LINK, _PROGRAM, _PLAIN, _SUBMODULE = "120000", "100755", "100644", "160000"
_LARGE_FILE_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w+)\n")
_FETCH = "`git fetch --unshallow` brings the rest, and in GitHub Actions `fetch-depth: 0` does."


class Content(NamedTuple):
    """A file's bytes, or a link's target, with its mode in git's notation."""

    data: bytes
    mode: str

    @property
    def text(self) -> str | None:
        """Its text, unless it is a link or is not UTF-8."""
        try:
            return None if self.mode == _LINK or b"\0" in self.data else self.data.decode()
        except UnicodeDecodeError:
            return None

    def write(self, path: Path) -> None:
        """Create it at a path where nothing is."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.mode == _LINK:
            path.symlink_to(os.fsdecode(self.data))
        else:
            path.write_bytes(self.data)
            path.chmod(0o755 if self.mode == _PROGRAM else 0o644)


class Difference(NamedTuple):
    """One file in the revision and in the working tree. It is missing from at most one of them."""

    old: Content | None
    new: Content | None

    @property
    def status(self) -> str:
        return "added" if not self.old else "modified" if self.new else "deleted"


class Comparison(NamedTuple):
    """The files that differ, and the names of all that the revision has."""

    commit: str
    differences: dict[str, Difference]
    tracked: set[str]


class _Entry(NamedTuple):
    repository: Path
    mode: str
    id: str


def commit_of(root: Path, revision: str) -> str:
    """Resolve a revision in the repository that holds a folder."""
    if not shutil.which("git"):
        raise InputError("`skerry check` reads the original code from git, which is not installed.")
    if (inside := _git(root, "rev-parse", "--is-inside-work-tree")).stdout.strip() != b"true":
        said = os.fsdecode(inside.stderr).strip()
        raise InputError(
            f"{root} is not in a git working tree, so there is no original to compare with. {said}".strip()
        )
    found = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not found.returncode:
        return found.stdout.decode().strip()
    if not _git(root, "rev-list", "--all", "--max-count=1").stdout:
        raise InputError(f"The repository of {root} has no commit yet. Commit the original code first.")
    is_shallow = _git(root, "rev-parse", "--is-shallow-repository").stdout.strip() == b"true"
    hint = f" This is a shallow clone. {_FETCH}" if is_shallow else ""
    raise InputError(f"git knows no revision {revision} in {root}.{hint}")


def compare(root: Path, commit: str, listing: Listing) -> Comparison:
    """Compare the files of a listing with a commit. Staged and unstaged changes are alike."""
    if not (entries := dict(_entries(root, commit))):
        raise InputError(f"The revision {commit:.10} has no files in {root}. Commit the original code first.")
    files = {name for name, status in listing.items() if not stat.S_ISDIR(status.st_mode)}
    sparse = {name[2:] for name in git_files(root, "-t") if name.startswith("S ")}
    keeps_modes = _git(root, "config", "--bool", "core.fileMode").stdout.strip() != b"false"
    differences = {name: Difference(None, _read(root / name)) for name in _added(root, files - set(entries), listing)}
    for name, entry in entries.items():
        if name in files:
            new = _read(root / name)
            if old := _if_different(name, entry if keeps_modes else entry._replace(mode=new.mode), new):
                differences[name] = Difference(old, new)
        elif (name in listing or not os.path.lexists(root / name)) and name not in sparse:
            differences[name] = Difference(_stored(name, entry), None)
    return Comparison(commit, dict(sorted(differences.items())), set(entries))


def _entries(folder: Path, commit: str, prefix: str = "") -> Iterator[tuple[str, _Entry]]:
    """List a commit's files under a folder, with those of each submodule that is checked out."""
    if (listed := _git(folder, "ls-tree", "-r", "-z", commit)).returncode:
        raise InputError(f"git does not have the files of {commit:.10} in {folder}. Fetch that commit.")
    for line in filter(None, os.fsdecode(listed.stdout).split("\0")):
        details, _, name = line.partition("\t")
        mode, _, id = details.split()
        if mode != _SUBMODULE:
            yield prefix + name, _Entry(folder, mode, id)
        elif (folder / name / ".git").exists():
            yield from _entries(folder / name, id, f"{prefix}{name}/")


def _added(root: Path, names: set[str], listing: Listing) -> list[str]:
    """What a package manager or a build has left is no part of a change, even if git does not ignore it."""
    staged = git_files(root)
    is_filled = cache(lambda folder: holds_dependencies(root / folder) or holds_outputs(root / folder))
    return [
        name
        for name in names - listing.ignored
        if name in staged or not (any(map(is_filled, folders_above(name))) or is_built_in_place(root, name))
    ]


def _if_different(name: str, entry: _Entry, new: Content) -> Content | None:
    """The revision's file, unless a checkout would make the working tree's of it."""
    algorithm = "sha1" if len(entry.id) == 2 * hashlib.sha1().digest_size else "sha256"
    if hashlib.new(algorithm, b"blob %d\0%b" % (len(new.data), new.data)).hexdigest() == entry.id:
        return None if entry.mode == new.mode else new._replace(mode=entry.mode)
    old = _stored(name, entry)
    if pointer := _LARGE_FILE_POINTER.match(old.data):
        if pointer[1].decode() == hashlib.sha256(new.data).hexdigest():
            return None
        raise InputError(f"{name} has changed, and Git LFS holds its original. --exclude can leave it out.")
    if b"\r\n" in new.data and new.text and b"\r" not in old.data and _is_checked_out_with_crlf(entry, name):
        old = old._replace(data=old.data.replace(b"\n", b"\r\n"))
    return None if old == new else old


def _is_checked_out_with_crlf(entry: _Entry, name: str) -> bool:
    by_attribute = _git(entry.repository, "check-attr", "eol", "--", name).stdout.endswith(b"crlf\n")
    return by_attribute or _git(entry.repository, "config", "core.autocrlf").stdout.strip() == b"true"


def _stored(name: str, entry: _Entry) -> Content:
    if (read := _git(entry.repository, "cat-file", "blob", entry.id)).returncode:
        raise InputError(f"git does not have the revision's {name}, as in a partial clone. Fetch it first.")
    return Content(read.stdout, entry.mode)


def _read(path: Path) -> Content:
    try:
        if path.is_symlink():
            return Content(os.fsencode(os.readlink(path)), _LINK)
        return Content(path.read_bytes(), _PROGRAM if path.stat().st_mode & stat.S_IXUSR else _PLAIN)
    except OSError as error:
        raise unreadable(error) from None


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[bytes]:
    # A partial clone would otherwise download what it lacks into its .git.
    environment = git_environment() | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    return subprocess.run(["git", *words], cwd=folder, env=environment, capture_output=True, check=False)
