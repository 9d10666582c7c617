"""Reading a model's files from the Hugging Face hub or a folder. A tokenizer and a configuration need no torch."""

from typing import Any

import transformers
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from skerry.evolve.errors import SkerryError


def load_tokenizer(name: str) -> Any:
    """Load the tokenizer of a hub model or a folder."""
    return load(AutoTokenizer, name)


def load_config(name: str) -> Any:
    """Load a model's configuration without fetching its weights."""
    return load(AutoConfig, name)


def load_generation_config(name: str) -> Any:
    """Load a model's settings for generation. Raises SkerryError for a model that has none."""
    return load(GenerationConfig, name)


def load(kind: Any, name: str, **options: Any) -> Any:
    """Call `from_pretrained`, with an error that a user can act on. Remote code never runs."""
    transformers.logging.set_verbosity_error()
    try:
        return _cached_first(kind, name, options)
    except Exception as error:  # The hub, its HTTP client and each file format have errors of their own.
        raise SkerryError(
            f"Cannot load the model {name}: {str(error).strip().splitlines()[0][:300]}\n"
            "--model takes a Hugging Face name or a folder. For a model on a server, add --api-base URL."
        ) from error


def _cached_first(kind: Any, name: str, options: dict[str, Any]) -> Any:
    """Try the local cache before the hub, so that a resumed run gets the same weights and needs no network."""
    try:
        transformers.logging.disable_progress_bar()
        return kind.from_pretrained(name, local_files_only=True, trust_remote_code=False, **options)
    except (OSError, ValueError, AttributeError, TypeError):
        transformers.logging.enable_progress_bar()
        return kind.from_pretrained(name, trust_remote_code=False, **options)
