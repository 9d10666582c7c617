"""A session's own version of the home folder or the temporary folder, where the real one cannot take new files."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from skerry.agent.access import OWN_TEMPORARY, Access, Rules, entries


class StandIn:
    """A folder that leads to each entry of the real one. What an agent adds to it moves there in the end."""

    def __init__(self, real: Path, folder: Path, rules: Rules) -> None:
        self.real, self.folder, self._rules = real, folder, rules
        self.mount_points: set[Path] = set()  # These are the real paths.
        self._divided = rules.divided()
        self._inner: list[StandIn] = []
        folder.mkdir(mode=0o700)

    def add_links(self) -> None:
        """Link to each entry. A folder of settings or caches that cannot take new files gets a stand-in in turn."""
        for path in self._entries():
            if path.name.startswith(".") and path in self._divided and self._rules.at(path) is Access.WRITE:
                self._inner.append(inner := StandIn(path, self.folder / path.name, self._rules))
                inner.add_links()
            else:
                (self.folder / path.name).symlink_to(path)

    def add_mount_points(self) -> None:
        """Make an empty file or folder for each entry to be mounted on."""
        for path in self._entries():
            place = self.folder / path.name
            if path.is_symlink():
                place.symlink_to(path.readlink())
                continue
            self.mount_points.add(path)
            if path.is_dir():
                place.mkdir()
            else:
                place.touch()

    def keep_additions(self) -> None:
        """Move the new entries, and files that took a link's place, to the real folder. The agent must have ended."""
        if self.folder.is_symlink():
            return
        for inner in self._inner:
            inner.keep_additions()
        for path in entries(self.folder):
            target = self.real / path.name
            with suppress(OSError):
                if not path.is_symlink() and target not in self.mount_points and self._may_replace(target, path):
                    shutil.move(path, target)

    def _may_replace(self, target: Path, path: Path) -> bool:
        if self._rules.at(target) is not Access.WRITE or target.is_symlink():
            return False
        return not os.path.exists(target) or (target.is_file() and path.is_file())

    def _entries(self) -> list[Path]:
        is_needed = self.folder.is_relative_to
        return [path for path in entries(self.real) if is_needed(path) or not OWN_TEMPORARY.fullmatch(path.name)]
