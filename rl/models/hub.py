"""Loading from the Hugging Face hub or a folder, with errors that a user can act on."""

from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from skerry.evolve.errors import SkerryError


def load_tokenizer(name: str) -> Any:
    """Load the tokenizer of a hub model or a folder. A cached copy is preferred, and remote code never runs."""
    return _pretrained(AutoTokenizer, name)


def load_config(name: str) -> Any:
    """Load a model's configuration without fetching its weights."""
    return _pretrained(AutoConfig, name)


def load_network(name: str, device: str, dtype: torch.dtype) -> Any:
    """Load a causal language model onto the device, in evaluation mode. A cached copy is preferred."""
    network = _pretrained(AutoModelForCausalLM, name, dtype=dtype, device_map=device).eval()
    if device == "cpu" and dtype == torch.float32:
        # With a few rows at a time, a CPU multiplies by column-major weights up to twice as fast.
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.data = layer.weight.data.T.contiguous().T
    return network


def count_parameters(config: Any) -> int:
    """Count the parameters that a configuration implies, without allocating any weights."""
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(config).num_parameters())


def _pretrained(kind: Any, name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    try:
        return _cached_first(kind, name, options)
    except torch.OutOfMemoryError:
        raise SkerryError(f"{name} does not fit in the GPU's memory. Choose a smaller --model.") from None
    except Exception as error:  # The hub, its HTTP client and each file format have errors of their own.
        raise SkerryError(
            f"Cannot load the model {name}: {str(error).strip().splitlines()[0][:300]}\n"
            "--model takes a Hugging Face name or a folder. For a model on a server, add --api-base URL."
        ) from None


def _cached_first(kind: Any, name: str, options: dict[str, Any]) -> Any:
    """Try the local cache before the hub, so that a resumed run gets the same weights and needs no network."""
    try:
        transformers.logging.disable_progress_bar()
        return kind.from_pretrained(name, local_files_only=True, trust_remote_code=False, **options)
    except (OSError, ValueError, AttributeError, TypeError):
        transformers.logging.enable_progress_bar()
        return kind.from_pretrained(name, trust_remote_code=False, **options)
