"""Loading from the Hugging Face hub or a folder, with errors that a user can act on."""

from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from skerry.evolve.errors import SkerryError


def load_tokenizer(name: str) -> Any:
    return _pretrained(AutoTokenizer, name)


def load_config(name: str) -> Any:
    return _pretrained(AutoConfig, name)


def load_network(name: str, device: str, dtype: torch.dtype) -> Any:
    network = _pretrained(AutoModelForCausalLM, name, dtype=dtype, device_map=device).eval()
    if device == "cpu" and dtype == torch.float32:
        # With a few rows at a time, a CPU multiplies by column-major weights up to twice as fast.
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.data = layer.weight.data.T.contiguous().T
    return network


def count_parameters(config: Any) -> int:
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(config).num_parameters())


def _pretrained(kind: Any, name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    try:
        return _cached_first(kind, name, options)
    except torch.OutOfMemoryError:
        raise SkerryError(f"{name} does not fit in the GPU's memory. Choose a smaller --model.") from None
    except Exception as error:  # the hub, its HTTP client and each file format have errors of their own
        raise SkerryError(
            f"Cannot load the model {name}: {str(error).strip().splitlines()[0][:300]}\n"
            "--model takes a Hugging Face name or a folder. For a model on a server, add --api-base URL."
        ) from None


def _cached_first(kind: Any, name: str, options: dict[str, Any]) -> Any:
    """A resumed run must get the weights it began with, and needs no network for them."""
    try:
        transformers.logging.disable_progress_bar()
        return kind.from_pretrained(name, local_files_only=True, trust_remote_code=False, **options)
    except (OSError, ValueError, AttributeError, TypeError):
        transformers.logging.enable_progress_bar()
        return kind.from_pretrained(name, trust_remote_code=False, **options)
