"""Namespaces: private processes and network, and a file system that is read-only outside the scratch folder.

They are made once for each fork server, which becomes their first process.
"""

import os
import struct
from pathlib import Path

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.scratch import MAX_ENTRIES
from skerry.evaluators.sandbox.spec import Spec

SHARED_MEMORY = "/dev/shm"
_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PID, _NEW_NET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _RECURSIVE, _PRIVATE = 1, 2, 4, 8, 0x4000, 0x40000
_BIND = 0x1000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000


def unshare(spec: Spec) -> None:
    """Create the namespaces, with the user's own ids mapped into them. The next child becomes their process 1."""
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_USER | _NEW_MOUNTS | _NEW_IPC | _NEW_PID | (0 if spec.network else _NEW_NET))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def arrange_mounts(spec: Spec) -> None:
    """Make all mounts read-only, add a private /proc, /dev/shm and scratch folder, and cover hidden folders."""
    libc.call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    _change_mount(b"/", _AT_RECURSIVE, add=_READ_ONLY)
    if workspace := os.fsencode(spec.workspace):
        libc.call("mount", workspace, workspace, None, _BIND, None)
        _change_mount(workspace, 0, remove=_READ_ONLY)
    _mount("proc", "/proc", _READ_ONLY | _NO_EXEC)
    entries = 2 * MAX_ENTRIES + len(spec.links)
    for folder in (SHARED_MEMORY, spec.scratch):
        # Twice the limit, so that the supervisor sees a breach and the candidate not just a full disk.
        _mount("tmpfs", folder, 0, f"size={2 * spec.scratch_mb}m,nr_inodes={entries},mode=700")
    needed = [Path(path) for path in (*spec.readable, spec.scratch)]
    for folder in spec.hidden:
        if os.path.isdir(folder) and not any(path.is_relative_to(folder) for path in needed):
            _mount("tmpfs", folder, _READ_ONLY, "size=4k,mode=0")


def _change_mount(target: bytes, flags: int, *, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("4Q", add, remove, 0, 0)
    libc.call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, target, flags, attributes, len(attributes))


def _mount(kind: str, target: str, flags: int, options: str = "") -> None:
    name = kind.encode()
    libc.call("mount", name, os.fsencode(target), name, flags | _NO_SUID | _NO_DEVICES, options.encode())
