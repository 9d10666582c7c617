"""Landlock: an allow-list of files, which needs no privileges."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import py_landlock
from py_landlock import AccessFs, AccessNet, Scope

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.spec import Spec

_SYS_RESTRICT_SELF = 446
_RESOLVE_UNIX = 1 << 16  # py_landlock has no name for the right to connect to a socket file.
_RIGHTS_SINCE = {1: (1 << 13) - 1, 2: AccessFs.REFER, 3: AccessFs.TRUNCATE, 5: AccessFs.IOCTL_DEV, 9: _RESOLVE_UNIX}
_READ = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
_FILE_RIGHTS = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.EXECUTE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_GPU_DEVICES = ("nvidia*", "kfd", "dri", "dxg")


class Landlock:
    """A ruleset that the fork server builds once and each candidate applies to itself."""

    def __init__(self, spec: Spec, writable: Sequence[str], readable: Sequence[str]) -> None:
        try:
            version = int(py_landlock.get_abi_version())
        except py_landlock.LandlockError as error:
            raise OSError(str(error)) from None
        self.guards_truncation, self.guards_signals, self.guards_unix_sockets = (version >= n for n in (3, 6, 9))
        self._handled = sum(int(rights) for since, rights in _RIGHTS_SINCE.items() if version >= since)
        tcp = AccessNet.BIND_TCP | AccessNet.CONNECT_TCP if version >= 4 and not spec.network else 0
        scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET if self.guards_signals else 0
        self._ruleset = py_landlock.create_ruleset(py_landlock.RulesetAttr(self._handled, tcp, scopes))

        hidden = [Path(path) for path in spec.hidden]
        for root in readable:
            for path, rights in _rules_excluding(Path(root).resolve(), hidden):
                self._allow(path, rights)
        for folder in spec.listable:
            self._allow(Path(folder), AccessFs.READ_DIR)
        gpus = [path for pattern in _GPU_DEVICES for path in Path("/dev").glob(pattern)] if spec.gpu else []
        for path in (*map(Path, writable), *map(Path, _DEVICES), *gpus):
            self._allow(path, self._handled)

    def apply(self) -> None:
        """Restrict this process and its future children to the ruleset. This cannot be undone."""
        libc.call("syscall", _SYS_RESTRICT_SELF, self._ruleset, 0)

    def _allow(self, path: Path, rights: int) -> None:
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            descriptor = os.open(path, os.O_PATH)
            rights = int(rights) & self._handled & (-1 if path.is_dir() else int(_FILE_RIGHTS))
            py_landlock.add_rule(self._ruleset, py_landlock.PathBeneathAttr(rights, descriptor))
            os.close(descriptor)


def _rules_excluding(root: Path, hidden: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Yield rules for `root` without the hidden paths in it. Landlock cannot deny, so they allow the siblings."""
    inside = [path for path in hidden if path != root and path.is_relative_to(root)]
    if not inside:
        yield root, _READ
        return
    yield root, AccessFs.READ_DIR
    with suppress(OSError):
        for child in root.iterdir():
            if child not in inside and not child.is_symlink():
                yield from _rules_excluding(child, inside)
