"""What an agent may do with each path."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

# The temporary folders of Skerry's runs hold copies of problems, and more of them appear while an agent works.
OWN_TEMPORARY = re.compile(f"skerry-({'[0-9a-f]' * 12}(-work)?|(agent|data|problem|repository)-{'.' * 8})")


class Access(IntEnum):
    """Each level includes those before it."""

    NONE = 0
    READ = 1
    WRITE = 2


class Rules:
    """The access to some real paths, and to all that is beneath them. The nearest rule holds, and else WRITE."""

    def __init__(self, paths: Mapping[Path, Access] | None = None) -> None:
        self._paths = dict(paths or {})

    def __iter__(self) -> Iterator[tuple[Path, Access]]:
        """Yield the rules that change something, each before those beneath it."""
        return ((path, access) for path, access in sorted(self._paths.items()) if access != self.at(path.parent))

    def at(self, path: Path) -> Access:
        """The access to a real path."""
        return next((self._paths[each] for each in (path, *path.parents) if each in self._paths), Access.WRITE)

    def set(self, paths: Iterable[Path], access: Access) -> None:
        """Add a rule for each of these paths that exists. For a link, it is the target's."""
        self._paths |= dict.fromkeys(real_paths(paths), access)

    def lower(self, paths: Iterable[Path], access: Access) -> None:
        """Like `set`, but it opens nothing."""
        self.set([path for path in real_paths(paths) if self.at(path) > access], access)

    def hide(self, paths: Iterable[Path]) -> None:
        """Close the paths with all that is beneath them, whatever the rules so far say of that."""
        hidden = dict.fromkeys(real_paths(paths), Access.NONE)
        self._paths = {
            path: old for path, old in self._paths.items() if hidden.keys().isdisjoint(path.parents)
        } | hidden

    def copy(self) -> "Rules":
        """The same rules, to add to."""
        return Rules(self._paths)

    def divided(self) -> frozenset[Path]:
        """The folders within which the access differs."""
        return frozenset(folder for path, _ in self for folder in path.parents)


def real_paths(paths: Iterable[Path | str]) -> list[Path]:
    """Resolve the paths, and leave out those that do not exist."""
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]


def entries(folder: Path) -> list[Path]:
    """List a folder. One that cannot be listed counts as empty."""
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []
