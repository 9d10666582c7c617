"""The Linux calls that Python 3.11 does not wrap."""

import ctypes
import os
import struct
import sys

LINUX, MACOS = sys.platform == "linux", sys.platform == "darwin"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITY_HEADER = struct.pack("Ii", _CAPABILITY_VERSION_3, 0)

_libc = ctypes.CDLL(None, use_errno=True)
_fork = ctypes.PyDLL(None, use_errno=True).fork  # PyDLL holds the GIL during the call.


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library by name, and raise OSError if its result is negative."""
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, name)(*widened)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def fork() -> int:
    """Fork without Python's own handlers, which cost a millisecond and only clear up after other threads."""
    if not LINUX or len(sys._current_frames()) > 1:
        return os.fork()
    pid: int = _fork()
    if pid < 0:
        raise OSError(ctypes.get_errno(), "fork failed")
    return pid


def warm_up() -> None:
    """Look up the functions that confine a candidate, once in the fork server and not in every fork."""
    if LINUX:
        for name in ("prctl", "capset", "syscall"):
            getattr(_libc, name)


def release_free_memory() -> None:
    """Return the heap's free pages to the system, so that no fork has to map them."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def die_with_parent() -> None:
    """Have Linux kill this process when its parent ends. On other systems this does nothing."""
    if LINUX:
        call("prctl", _PR_SET_PDEATHSIG, 9, 0, 0, 0)


def adopt_orphans() -> None:
    """Make this process a subreaper, so that descendants whose parents end become its children."""
    if LINUX:
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    """Give up every capability, for good. Root is then an ordinary owner of its files."""
    if LINUX:
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        call("capset", _CAPABILITY_HEADER, bytes(24))
