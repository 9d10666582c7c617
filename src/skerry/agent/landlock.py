"""Confinement by Landlock, for a host without user namespaces.

Landlock cannot deny, so it allows each neighbour of a closed path. Nothing new can then be made in the folders above
that path, and names can be listed everywhere.
"""

import os
from contextlib import suppress
from pathlib import Path

import py_landlock
from py_landlock import AccessFs
from py_landlock.landlock_sys import RulesetFd

from skerry.agent.access import OWN_TEMPORARY, Access, Rules, entries
from skerry.evaluators.sandbox import libc

_SYS_RESTRICT_SELF = 446
_OLDEST_VERSION = 3  # Before it, any file can be truncated.
_ALL = (AccessFs.TRUNCATE << 1) - 1
_RIGHTS = {Access.READ: AccessFs.READ_FILE | AccessFs.EXECUTE, Access.WRITE: _ALL}
_FILE_RIGHTS = AccessFs.READ_FILE | AccessFs.EXECUTE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE


def apply(rules: Rules, temporary: Path) -> None:
    """Confine this process for good. `temporary` is the system's temporary folder."""
    if py_landlock.get_abi_version() < _OLDEST_VERSION:
        raise OSError("it needs Linux 6.2")
    ruleset = py_landlock.create_ruleset(py_landlock.RulesetAttr(int(_ALL), 0, 0))
    _allow(ruleset, Path("/"), AccessFs.READ_DIR)
    divided = rules.divided()
    neighbours = {
        path
        for folder in divided
        if rules.at(folder)
        for path in entries(folder)
        if not (folder == temporary and OWN_TEMPORARY.fullmatch(path.name))
    }
    for path in neighbours.union(path for path, _ in rules) - divided:
        if access := rules.at(path):
            _allow(ruleset, path, _RIGHTS[access])
    libc.drop_privileges()
    libc.call("syscall", _SYS_RESTRICT_SELF, ruleset, 0)


def _allow(ruleset: RulesetFd, path: Path, rights: int) -> None:
    """A link is not followed, since its target has an access of its own."""
    with suppress(FileNotFoundError, PermissionError):
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if not path.is_symlink():
                allowed = int(rights if path.is_dir() else rights & _FILE_RIGHTS)
                py_landlock.add_rule(ruleset, py_landlock.PathBeneathAttr(allowed, descriptor))
        finally:
            os.close(descriptor)
