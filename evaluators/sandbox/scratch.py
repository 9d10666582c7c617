"""The candidate's scratch folder, whose contents are hostile: deep, unreadable or full of links."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from skerry.evaluators.sandbox import libc

MAX_ENTRIES = 10_000


def exceeds(folders: Sequence[str], limit: int, max_entries: int) -> bool:
    """Tell whether the folders hold more than `limit` bytes, too many entries, or something that cannot be read."""
    total = 0
    try:
        for count, (_, status) in enumerate(entry for folder in folders for entry in _entries(folder)):
            total += 0 if stat.S_ISLNK(status.st_mode) else status.st_blocks * 512
            if total > limit or count > max_entries:
                return True
    except OSError:  # What cannot be measured could hide any amount.
        return True
    return False


def make_executable(folder: str, since: float = 0) -> None:
    """Make the files changed after `since` executable. Linkers need chmod, and the real call could reach outside."""
    with suppress(OSError):
        for _, _, names, directory in os.fwalk(folder):
            for name in names:
                with suppress(OSError):
                    if os.lstat(name, dir_fd=directory).st_mtime >= since:
                        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
                        os.fchmod(file, 0o700)
                        os.close(file)


def add_links(folder: str, links: Mapping[str, str]) -> None:
    """Create a symbolic link to each target at its path in the folder."""
    for name, target in links.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        os.symlink(target, path)


def empty(folder: str) -> None:
    """Delete everything in the folder, whatever its permissions. No process of the candidate may still be running."""
    try:
        os.chmod(folder, 0o700)
    except PermissionError:
        _unlock(folder)
    for name in os.listdir(folder):
        remove(os.path.join(folder, name))


def remove(path: str) -> None:
    """Delete a file, a link, or a folder with all that it holds."""
    delete = shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink
    try:
        delete(path)
    except (OSError, RecursionError):
        _unlock(path)
        subprocess.run(["rm", "-rf", path], check=True)


def _unlock(path: str) -> None:
    """Lift what keeps an owner from deleting: a lack of permissions, and on macOS the flags that lock a file."""
    commands = [["chflags", "-R", "nouchg,nouappnd"]] if libc.MACOS else []
    if not os.path.islink(path):  # GNU's chmod would follow it.
        commands.append(["chmod", "-R", "u+rwx"])
    for command in commands:
        subprocess.run([*command, path], check=False, stderr=subprocess.DEVNULL)


def _entries(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [folder]
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(entry.path)
                    yield entry.path, status
