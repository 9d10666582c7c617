"""A run's adapter folders. Each is written once, and exists before the row that names it."""

import shutil
from collections.abc import Collection
from pathlib import Path

from skerry.evolve.errors import InputError
from skerry.evolve.store.adapters import CONFIG, REMOTE, WEIGHTS, find_adapter, is_remote
from skerry.evolve.store.schema import ADAPTERS, adapter_name
from skerry.evolve.system.files import publish_folder


class Checkpoints:
    """The adapter versions on disk. Making one removes what a crash left unfinished."""

    def __init__(self, run: Path, newest: int) -> None:
        self._root, self.newest = run.resolve() / ADAPTERS, newest
        for folder in unfinished(run, newest):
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

    def start(self, outside: Path | None) -> Path | None:
        """The adapter to go on from: the run's newest, or else the one in an outside folder or run."""
        start = self.stored(self.newest) or (find_adapter(outside) if outside else None)
        if start and not start.is_dir():
            raise InputError(f"{start} is missing. Copy the whole run folder, with its adapters.")
        return start

    def begin_from(self, adapter: Path | None) -> Path | None:
        """The newest folder. An outside adapter is copied in, so that the run can be moved and outlives it."""
        if adapter and not self.stored(self.newest):
            copy_adapter(adapter, self.folder(0))
        return self.stored(self.newest)

    def other_than(self, versions: Collection[int]) -> list[Path]:
        """The folders of all versions but these and the one that the run began from."""
        return [one for one in self._root.glob("*") if one.name.isdigit() and int(one.name) not in (0, *versions)]


def unfinished(run: Path, newest: int) -> list[Path]:
    """The adapter folders that have no row in the run's database, which a crash has left."""
    folders = (run.resolve() / ADAPTERS).glob("*")
    return [one for one in folders if one.suffix == ".draft" or (one.name.isdigit() and int(one.name) > newest)]


def draft_of(folder: Path) -> Path:
    """An empty folder in which to write this one, before it gets its name."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


def copy_adapter(source: Path, target: Path) -> None:
    """Copy an adapter without its optimiser, so that the target is either whole or absent."""
    draft = draft_of(target)
    for name in [REMOTE] if is_remote(source) else [CONFIG, WEIGHTS]:
        shutil.copyfile(source / name, draft / name)
    publish_folder(draft, target)
