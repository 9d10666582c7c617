"""The files of a user's repository: hashing and copying those that are listed. Nothing here writes to it."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from skerry.evaluators.dependencies import is_document, is_output, is_scratch, named_paths, words_of
from skerry.evaluators.hashing import file_hash
from skerry.evaluators.kinds import INCIDENTAL
from skerry.evaluators.repository.built import is_environment, is_machine_code
from skerry.evaluators.repository.git import git_files
from skerry.evaluators.repository.selection import unreadable

_SOURCES = {".py", ".sh", ".c", ".h", ".cc", ".cpp", ".hpp", ".rs", ".go", ".java", ".js", ".mjs", ".ts"}
_BUILT = re.compile(
    r"(_?build[\w-]*|dist|target|obj|htmlcov)/|(.*/)?(CMakeFiles|node_modules|[^/]*\.(egg-info|dSYM))/"
    r"|.*\.(o|a|d|class|rlib|gcda|gcno|stamp|tsbuildinfo)$"
)

Entries = Mapping[str, os.stat_result]


def regular_files(listing: Entries) -> list[str]:
    """Name the entries that are neither folders nor links."""
    return [name for name, status in listing.items() if stat.S_ISREG(status.st_mode)]


def file_hashes(root: Path, listing: Entries, commands: Sequence[str], edited: Sequence[str]) -> dict[str, str]:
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
    return bool(_BUILT.match(name)) or is_scratch(root / name) or is_machine_code(root / name)


@contextmanager
def snapshot_of(root: Path, listing: Entries) -> Iterator[Path]:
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
            raise unreadable(error) from None
        yield snapshot
