"""The files of a user's repository: listing, hashing and copying them. Nothing here writes to it."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from skerry.evaluators.dependencies import is_document, is_output, is_scratch, named_paths, words_of
from skerry.evaluators.hashing import file_hash
from skerry.evaluators.kinds import INCIDENTAL
from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import DATABASE

MAX_FILES, MAX_BYTES = 200_000, 4 * 10**9
_NEVER_COPIED = {".git", ".hg", ".svn", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".env"}
_SOURCES = {".py", ".sh", ".c", ".h", ".cc", ".cpp", ".hpp", ".rs", ".go", ".java", ".js", ".mjs", ".ts"}
_BUILT = re.compile(
    r"(_?build[\w-]*|dist|target|obj|htmlcov)/|(.*/)?(CMakeFiles|node_modules|[^/]*\.(egg-info|dSYM))/"
    r"|.*\.(o|a|d|class|rlib|gcda|gcno|stamp|tsbuildinfo)$"
)
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")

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


def git_files(root: Path, *options: str) -> set[str]:
    """Name the files that `git ls-files` lists. There are none without git."""
    with suppress(OSError):
        done = subprocess.run(["git", "ls-files", "-z", *options], cwd=root, capture_output=True, check=False)
        return set(os.fsdecode(done.stdout).split("\0")) - {""}
    return set()


def file_hashes(root: Path, listing: Listing, commands: Sequence[str], edited: Sequence[str]) -> dict[str, str]:
    """Hash the files and links that the commands may depend on, whether or not git tracks them.

    Documents count only if a command or its scripts name them. So do untracked logs and results. What a build leaves
    counts only if it is tracked.
    """
    tracked, ignored = git_files(root), git_files(root, "--others", "--ignored", "--exclude-standard")
    paths = named_paths(words_of(commands), [root])[0]
    named = {path.relative_to(root) for path in paths if path.is_relative_to(root) and path != root}
    sources, hashes = _SOURCES | {Path(name).suffix for name in edited} - {""}, {}
    is_scratch_folder = cache(lambda folder: folder != Path() and is_scratch(root / folder))
    for name in (name for name, status in listing.items() if not stat.S_ISDIR(status.st_mode)):
        path = Path(name)
        is_named = not named.isdisjoint((path, *path.parents))
        is_source = name in tracked or (path.suffix in sources and name not in ignored and not _BUILT.match(name))
        if is_document(path) and not is_named and path.suffix not in sources and name not in edited:
            continue
        if not is_source and (_is_built(root, name) or any(map(is_scratch_folder, path.parents))):
            continue
        if is_source or is_named or not (is_output(path) or name.startswith(".")):
            is_stray = not (is_source or is_named or "/" in name)
            content = file_hash(root / name, exact=True) if os.path.isfile(root / name) else "link"
            hashes[name] = (INCIDENTAL if is_stray else "") + content
    return hashes


def _is_built(root: Path, name: str) -> bool:
    if _BUILT.match(name) or is_scratch(root / name):
        return True
    with suppress(OSError):
        if os.path.isfile(root / name):
            with (root / name).open("rb") as file:
                return file.read(4) in _MACHINE_CODE
    return False


@contextmanager
def snapshot_of(root: Path, listing: Listing) -> Iterator[Path]:
    """Copy the repository to a temporary folder, so that its owner can go on working in it during a run."""
    snapshot = Path(tempfile.mkdtemp(prefix="skerry-repository-")).resolve()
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
