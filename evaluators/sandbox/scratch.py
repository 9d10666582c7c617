"""The candidate's scratch folder, whose contents are hostile: deep, unreadable or full of links."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress

MAX_ENTRIES = 10_000


def exceeds(folders: Sequence[str], limit: int) -> bool:
    total = 0
    try:
        for count, (_, status) in enumerate(entry for folder in folders for entry in _entries(folder)):
            total += status.st_blocks * 512
            if total > limit or count > MAX_ENTRIES:
                return True
    except OSError:  # what cannot be measured could hide any amount
        return True
    return False


def make_executable(folder: str) -> None:
    """Stands in for chmod, which linkers need, where a real one could reach files outside."""
    with suppress(OSError):
        for _, _, names, directory in os.fwalk(folder):
            for name in names:
                with suppress(OSError):
                    file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
                    os.fchmod(file, 0o700)
                    os.close(file)


def empty(folder: str) -> None:
    """Call this only when no process of the candidate is left."""
    os.chmod(folder, 0o700)
    for entry in os.scandir(folder):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.path)
            continue
        try:
            shutil.rmtree(entry.path)
        except (OSError, RecursionError):
            subprocess.run(["chmod", "-R", "u+rwx", entry.path], check=False, stderr=subprocess.DEVNULL)
            subprocess.run(["rm", "-rf", entry.path], check=True)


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
