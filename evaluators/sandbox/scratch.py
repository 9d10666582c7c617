"""The candidate's scratch folder, whose contents are hostile: deep, unreadable or full of links."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress

MAX_ENTRIES = 10_000


def exceeds(folders: Sequence[str], limit: int) -> bool:
    """Tell whether the folders hold more than `limit` bytes, too many entries, or something that cannot be read."""
    total = 0
    try:
        for count, (_, status) in enumerate(entry for folder in folders for entry in _entries(folder)):
            total += status.st_blocks * 512
            if total > limit or count > MAX_ENTRIES:
                return True
    except OSError:  # What cannot be measured could hide any amount.
        return True
    return False


def make_executable(folder: str) -> None:
    """Make every file in the folder executable. Linkers need chmod, and the real call could reach files outside."""
    with suppress(OSError):
        for _, _, names, directory in os.fwalk(folder):
            for name in names:
                with suppress(OSError):
                    file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
                    os.fchmod(file, 0o700)
                    os.close(file)


def empty(folder: str) -> None:
    """Delete everything in the folder, whatever its permissions. No process of the candidate may still be running."""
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
