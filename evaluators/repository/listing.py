"""The files of a user's repository: listing, hashing and copying them. Nothing here writes to it."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from skerry.evaluators.hashing import file_hash, text_hash
from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import DATABASE

MAX_FILES, MAX_BYTES = 200_000, 4 * 10**9
_NEVER_COPIED = {".git", ".hg", ".svn", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".env"}

Listing = Mapping[str, os.stat_result]


def is_environment(folder: Path) -> bool:
    """Tell whether a folder is a virtual environment."""
    return os.path.exists(folder / "pyvenv.cfg")


def list_repository(root: Path, exclude: Sequence[str], private: Sequence[Path]) -> Listing:
    """List files, links and folders by relative path, each folder before its contents.

    It leaves out version control, caches, runs, the `private` paths, and what is inside a virtual environment.
    """
    listing, waiting, size, secret = {}, [""], 0, set(map(str, private))
    patterns = [pattern.removeprefix("./").strip("/") for pattern in exclude]
    try:
        while waiting:
            for entry in sorted(os.scandir(root / (folder := waiting.pop())), key=lambda entry: entry.name):
                name = folder + entry.name
                excluded = any(fnmatch(name, pattern) or fnmatch(entry.name, pattern) for pattern in patterns)
                if excluded or entry.name in _NEVER_COPIED or entry.path in secret:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if os.path.exists(root / name / DATABASE):
                        continue
                    waiting += [] if is_environment(root / name) else [f"{name}/"]
                elif not (entry.is_symlink() or entry.is_file()):
                    continue
                listing[name] = entry.stat(follow_symlinks=False)
                size += listing[name].st_size
            if len(listing) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"{root} has more than {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB. "
                    "Name what the commands do not need in repository.exclude."
                )
    except OSError as error:
        raise _unreadable(error) from None
    return listing


def regular_files(listing: Listing) -> list[str]:
    """Name the entries that are neither folders nor links."""
    return [name for name, status in listing.items() if stat.S_ISREG(status.st_mode)]


def repository_hash(root: Path, listing: Listing) -> str:
    """Hash the files. Where git tracks some, only those count, since the others change with every build."""
    names = regular_files(listing)
    with suppress(OSError):
        tracked = subprocess.run(["git", "ls-files", "-z"], cwd=root, capture_output=True, check=False).stdout
        names = list(set(names).intersection(os.fsdecode(tracked).split("\0"))) or names
    return text_hash("\0".join(f"{name} {file_hash(root / name, exact=True)}" for name in sorted(names)))


@contextmanager
def snapshot_of(root: Path, listing: Listing) -> Iterator[Path]:
    """Copy the repository to a temporary folder, so that its owner can go on working in it during a run."""
    snapshot = Path(tempfile.mkdtemp(prefix="skerry-repository-"))
    # This process waits for its input to close, so the copy is removed even if the run is killed.
    remover = ["sh", "-c", 'read _; rm -rf "$0"', str(snapshot)]
    with subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True):
        try:
            for name, status in listing.items():
                if not stat.S_ISDIR(status.st_mode):
                    shutil.copy2(root / name, snapshot / name, follow_symlinks=False)
                elif is_environment(root / name):
                    (snapshot / name).symlink_to(root / name)
                else:
                    (snapshot / name).mkdir()
        except OSError as error:
            raise _unreadable(error) from None
        yield snapshot


def _unreadable(error: OSError) -> InputError:
    return InputError(f"Cannot copy {error.filename}: {error.strerror}. repository.exclude can leave it out.")
