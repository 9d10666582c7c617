"""Letting the system's `sh` fork while its other children end.

A signal can interrupt a fork that waits for the supervisor. dash and BusyBox catch SIGCHLD without SA_RESTART, and give
up with "Cannot fork" where a pipeline's first command ends quickly. With that flag, the kernel repeats the fork.
"""

import ctypes
import os
import struct
from contextlib import suppress

from skerry.evaluators.sandbox import libc

_SHELLS = ("dash", "busybox")
_SA_RESTART = 0x10000000


def add_restart_flag(pid: int, action: int) -> None:
    """Set SA_RESTART in the `struct sigaction` that a shell is about to install. Any other program keeps its own."""
    flags = ctypes.c_ulong()
    size = ctypes.sizeof(flags)
    # The shell may have ended or given a wild address, and a hardened kernel refuses access to its memory.
    with suppress(OSError, struct.error):
        ours = struct.pack("PN", ctypes.addressof(flags), size)
        theirs = struct.pack("PN", action + size, size)  # The flags follow the handler's address.
        if os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _SHELLS:
            libc.call("process_vm_readv", pid, ours, 1, theirs, 1, 0)
            flags.value |= _SA_RESTART
            libc.call("process_vm_writev", pid, ours, 1, theirs, 1, 0)
