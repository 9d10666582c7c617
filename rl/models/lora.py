"""A LoRA on a loaded network, and its folder in PEFT's layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, set_peft_model_state_dict
from peft.tuners.lora import Linear
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers.pytorch_utils import Conv1D

from skerry.evolve.errors import InputError
from skerry.evolve.store.adapters import CONFIG, WEIGHTS


def attach(network: Any, *, rank: int, seed: int, start: Path | None = None) -> Any:
    """The network with a fresh LoRA, or with one of the shape and weights of `start`."""
    try:
        if start:
            config = LoraConfig.from_pretrained(str(start))
            config.inference_mode, config.base_model_name_or_path = False, None
        else:
            config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=_targets(network), task_type="CAUSAL_LM")
        config.lora_dropout = 0.0  # the trainer must see the distribution that the sampler drew from
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            model = get_peft_model(network, config)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot put {start or 'a LoRA'} on {network.name_or_path}: {error}") from None
    if start:
        load(model, start)
    return model.eval()


def unwrapped(model: Any) -> Any:
    """The transformers model inside PEFT's wrapper, with the LoRA still on its layers."""
    return model.get_base_model() if isinstance(model, PeftModel) else model


@contextmanager
def switched_off(model: Any) -> Iterator[None]:
    """Leave the adapter out for a block. PEFT's `disable_adapter` takes a third as long as a small model's pass."""
    layers = [module for module in model.modules() if vars(module).get("_disable_adapters") is False]
    for layer in layers:
        layer._disable_adapters = True
    try:
        yield
    finally:
        for layer in layers:
            layer._disable_adapters = False


def is_plain_linear(module: Any) -> bool:
    """Whether this is torch's own linear layer, bare or under a LoRA that is only two matrices."""
    if type(module) is Linear and not module.lora_variant and not module.lora_bias["default"]:
        module = module.base_layer
    return type(module) is torch.nn.Linear


def save(model: Any, folder: Path) -> None:
    """Write the LoRA's weights and configuration into an existing folder."""
    save_file(_weights(model), folder / WEIGHTS, metadata={"format": "pt"})
    config = model.peft_config["default"].to_dict() | {"inference_mode": True}
    (folder / CONFIG).write_text(json.dumps(config, indent=2, default=sorted), encoding="utf-8")


def load(model: Any, folder: Path) -> None:
    """Replace the LoRA's weights by a stored adapter's, which must have the same shapes."""
    try:
        stored = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the adapter {folder}: {error}.") from None
    if _shapes(stored) != _shapes(_weights(model)):
        base = json.loads((folder / CONFIG).read_text(encoding="utf-8")).get("base_model_name_or_path")
        raise InputError(f"The adapter {folder} does not fit {model.name_or_path}. Use --model {base}.")
    set_peft_model_state_dict(model, stored)


def _targets(network: Any) -> list[str]:
    """The language model's linear layers. In a mixture of experts, only those that mix tokens, such as attention's.

    PEFT would adapt the stacked experts too, in a form that vLLM refuses.
    """
    decoder = set(network.get_decoder().modules()) - {network.get_output_embeddings()}
    has_experts = any(weight.ndim == 3 and "expert" in name for name, weight in network.named_parameters())
    return [
        f"{path}.{name}"
        for path, parent in network.named_modules()
        for name, layer in parent.named_children()
        if layer in decoder
        and isinstance(layer, torch.nn.Linear | Conv1D)
        and (hasattr(parent, "layer_idx") or not has_experts)
        # Mamba's kernel for training reads this layer's weights, and would pass over its LoRA.
        and not (name == "out_proj" and hasattr(parent, "D"))
    ]


def _weights(model: Any) -> dict[str, torch.Tensor]:
    """Under the names that PEFT stores. Its own function for this takes as long as a small update."""
    return {
        name.replace(".default.", "."): value.data for name, value in model.named_parameters() if ".default." in name
    }


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}
