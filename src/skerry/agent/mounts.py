"""Confinement by a mount namespace, in which hidden paths are covered and others are read-only.

The user namespace around it also closes /proc/PID/root, cwd and fd of all processes outside.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

from skerry.agent.access import Access, Rules
from skerry.agent.stand_in import StandIn
from skerry.evaluators.sandbox import libc

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1


def apply(rules: Rules, temporary: StandIn, blank: Path) -> None:
    """Confine this process for good. `blank` is an empty file that nobody may open, which covers hidden files."""
    _unshare()
    plan = _plan(rules, temporary)
    # All mounts go on or beneath a top folder's own, so these descriptors lead to the files as they really are.
    tops = {path.parts[1]: os.open(path, os.O_PATH) for path in plan if len(path.parts) == 2}

    def original(path: Path) -> str:
        return os.path.join(f"/proc/self/fd/{tops[path.parts[1]]}", *path.parts[2:])

    for path, access in sorted(plan.items()):
        with suppress(FileNotFoundError):  # What has gone since needs no rule.
            is_folder = os.path.isdir(original(path))
            if rules.at(path.parent) is Access.NONE:
                _make_mount_point(path, is_folder=is_folder)
            if access is Access.NONE and is_folder:
                libc.call("mount", b"tmpfs", bytes(path), b"tmpfs", 0, b"mode=555")
            elif access is Access.NONE:
                _bind(original(blank), path)
            else:
                _bind(original(temporary.folder if path == temporary.real else path), path)
            if access is Access.READ:
                _make_read_only(path, _AT_RECURSIVE)
    for path in (path for path, access in plan.items() if access is Access.NONE):
        with suppress(FileNotFoundError):
            _make_read_only(path, 0)
    libc.drop_privileges()  # Otherwise root could take the mounts away again.


def _plan(rules: Rules, temporary: StandIn) -> dict[Path, Access]:
    """A mount point cannot be renamed, so each folder above a rule becomes one."""
    paths = [*(path for path, _ in rules), *rules.divided(), *temporary.mount_points]
    return {
        path: rules.at(path)
        for path in paths
        if path != path.parent and not rules.at(path) is rules.at(path.parent) is Access.NONE
    }


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_USER | _NEW_MOUNTS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    libc.call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def _make_mount_point(path: Path, *, is_folder: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        path.mkdir(exist_ok=True)
    else:
        path.touch()


def _bind(source: str, target: Path) -> None:
    libc.call("mount", os.fsencode(source), bytes(target), None, _BIND | _RECURSIVE, None)


def _make_read_only(path: Path, flags: int) -> None:
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    libc.call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, bytes(path), flags, attributes, len(attributes))
