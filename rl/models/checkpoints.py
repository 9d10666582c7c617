"""A run's adapter folders. Each is written once, and exists before the row that names it."""

import shutil
from collections.abc import Collection
from pathlib import Path

from skerry.evolve.store.adapters import CONFIG, WEIGHTS
from skerry.evolve.store.schema import ADAPTERS, adapter_name
from skerry.evolve.system.files import publish_folder


class Checkpoints:
    """The adapter versions on disk. Making one removes what a crash left unfinished."""

    def __init__(self, run: Path, newest: int) -> None:
        self._root, self.newest = run.resolve() / ADAPTERS, newest
        # Whatever has no row was left by a crash.
        for folder in self._root.glob("*"):
            if folder.suffix == ".draft" or (folder.name.isdigit() and int(folder.name) > newest):
                shutil.rmtree(folder)

    def folder(self, version: int) -> Path:
        """Where a version is, or will be, written."""
        return self._root / adapter_name(version)

    def stored(self, version: int) -> Path | None:
        """Version 0 has a folder only if the run began from an adapter."""
        return self.folder(version) if version or self.folder(0).is_dir() else None

    def latest_up_to(self, version: int) -> int:
        """The newest version on disk that is no newer than this one."""
        kept = (int(folder.name) for folder in self._root.glob("*") if folder.name.isdigit())
        return max((other for other in kept if other <= version), default=0)

    def begin_from(self, adapter: Path | None) -> Path | None:
        """The newest folder. An outside adapter is copied in, so that the run can be moved and outlives it."""
        if adapter and not self.stored(self.newest):
            copy_adapter(adapter, self.folder(0))
        return self.stored(self.newest)

    def prune(self, keep: Collection[int]) -> None:
        """Remove every version but these and the one that the run began from."""
        for folder in self._root.glob("*"):
            if folder.name.isdigit() and int(folder.name) not in (0, *keep):
                shutil.rmtree(folder)


def draft_of(folder: Path) -> Path:
    """An empty folder in which to write this one, before it gets its name."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


def copy_adapter(source: Path, target: Path) -> None:
    """Copy the weights and their configuration, so that the target is either whole or absent."""
    draft = draft_of(target)
    for name in (CONFIG, WEIGHTS):
        shutil.copyfile(source / name, draft / name)
    publish_folder(draft, target)
