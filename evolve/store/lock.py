"""The lock that gives a folder one writer. The kernel drops it when its holder dies, however it dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skerry.evolve.errors import InputError, SkerryError

LOCK = "run.lock"
_WAIT_SECONDS = 0.25  # `is_locked` holds the lock for an instant.


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder if need be, and keep every other writer out of it until the block ends.

    The lock file stays afterwards, as the sign that a run was started here.
    """
    from filelock import FileLock, Timeout  # It is slow to import, and `skerry status` only reads.

    lock = FileLock(folder / LOCK, timeout=_WAIT_SECONDS, thread_local=False, preserve_lock_file=True)
    try:
        held = lock.acquire()
    except Timeout:
        raise SkerryError(
            f"Another process, or an open Search, is already running in {folder}. Stop it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a run folder: {error.strerror}.") from None
    with held:
        yield


def is_locked(folder: Path) -> bool:
    """Tell whether a writer holds the folder now. This creates nothing, and needs no right to write."""
    # filelock has only exclusive locks on a file, with which two readers would take each other for a writer.
    try:
        with (folder / LOCK).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
