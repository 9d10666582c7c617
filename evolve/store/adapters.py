"""Finding and describing adapter folders, which needs no model library."""

import json
from contextlib import suppress
from pathlib import Path

from skerry.evolve.errors import InputError
from skerry.evolve.store.reader import reading
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.system.files import read_text

CONFIG, WEIGHTS, OPTIMISER = "adapter_config.json", "adapter_model.safetensors", "optimiser.pt"
REMOTE = "tinker.json"  # It says where on a server the weights and the optimiser are.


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


def is_remote(folder: Path) -> bool:
    """Whether an adapter's weights are on a server."""
    return (folder / REMOTE).is_file()


def require_on_tinker(folder: Path, model: str) -> None:
    """Raise an InputError if this model on a Tinker server cannot go on from an adapter."""
    if (folder / WEIGHTS).exists():
        raise InputError(f"tinker:{model} cannot go on from {folder}, since that adapter is not on its server.")
    with suppress(ValueError, LookupError, TypeError):  # Whatever reads the checkpoint says that it is damaged.
        if is_remote(folder) and (trained := json.loads(read_text(folder / REMOTE))["model"]) != model:
            raise InputError(f"The adapter {folder} was trained on {trained}. Use --model tinker:{trained}.")


def describe_adapter(folder: Path) -> tuple[str, int]:
    """Its base model and its rank."""
    try:
        config = json.loads(read_text(folder / CONFIG))
        return str(config["base_model_name_or_path"]), int(config["r"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / CONFIG} does not describe a LoRA adapter.") from None
