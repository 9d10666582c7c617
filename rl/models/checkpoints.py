"""A run's adapter folders. Each is written once, and exists before the row that names it."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

from skerry.evolve.errors import InputError
from skerry.evolve.store.reader import reading
from skerry.evolve.store.schema import ADAPTERS, DATABASE, adapter_name
from skerry.evolve.system.files import publish_folder, read_text

CONFIG, WEIGHTS, OPTIMISER = "adapter_config.json", "adapter_model.safetensors", "optimiser.pt"


class Checkpoints:
    def __init__(self, run: Path, newest: int) -> None:
        self._root, self.newest = run.resolve() / ADAPTERS, newest
        # Whatever has no row was left by a crash.
        for folder in self._root.glob("*"):
            if folder.suffix == ".draft" or (folder.name.isdigit() and int(folder.name) > newest):
                shutil.rmtree(folder)

    def folder(self, version: int) -> Path:
        return self._root / adapter_name(version)

    def stored(self, version: int) -> Path | None:
        """Version 0 has a folder only if the run began from an adapter."""
        return self.folder(version) if version or self.folder(0).is_dir() else None

    def begin_from(self, adapter: Path | None) -> Path | None:
        """The newest folder. An outside adapter is copied in, so that the run can be moved and outlives it."""
        if adapter and not self.stored(self.newest):
            copy_adapter(adapter, self.folder(0))
        return self.stored(self.newest)

    def prune(self, keep: Collection[int]) -> None:
        for folder in self._root.glob("*"):
            if folder.name.isdigit() and int(folder.name) not in (0, *keep):
                shutil.rmtree(folder)


def draft_of(folder: Path) -> Path:
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


def copy_adapter(source: Path, target: Path) -> None:
    draft = draft_of(target)
    for name in (CONFIG, WEIGHTS):
        shutil.copyfile(source / name, draft / name)
    publish_folder(draft, target)


def find_adapter(path: Path) -> Path:
    """The adapter in a PEFT folder, or the newest one of a run."""
    if (path / DATABASE).is_file():
        with reading(path) as run:
            if adapter := run.adapter():
                return adapter
        raise InputError(f"The run in {path} has no adapter: it never trained.")
    if not all((path / name).is_file() for name in (CONFIG, WEIGHTS)):
        raise InputError(f"{path} is neither a run folder nor an adapter with {CONFIG} and {WEIGHTS}.")
    return path


def describe_adapter(folder: Path) -> tuple[str, int]:
    """Its base model and its rank."""
    try:
        config = json.loads(read_text(folder / CONFIG))
        return str(config["base_model_name_or_path"]), int(config["r"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / CONFIG} does not describe a LoRA adapter.") from None
