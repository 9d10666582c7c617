"""How a network runs in training: with gradient checkpointing, and a LoRA that computes in the model's precision."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from skerry.rl.backends.local.cpu_layers import cpu_forwards
from skerry.rl.models.memory import decoder_layers, layer_features

_SHARE_OF_FREE_MEMORY = 0.5


@contextmanager
def forward_replaced(replacements: Mapping[torch.nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Give these modules another `forward` until the block ends."""
    earlier = {module: vars(module).get("forward") for module in replacements}
    for module, forward in replacements.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, own in earlier.items():
            del module.forward
            if own:
                vars(module)["forward"] = own


class TrainingPasses:
    """The changes to a network that hold from a forward pass to the end of its backward pass."""

    def __init__(self, model: Any) -> None:
        self._model, self._layers, self._on_cpu = model, decoder_layers(model), cpu_forwards(model)
        self._adapted = [module for module in model.modules() if _is_plain_lora(module)]
        self._features = layer_features(model)
        # The layers that are written out for a CPU keep no attention weights of a long sequence.
        self._heads = 0 if self._on_cpu else getattr(model.config.get_text_config(), "num_attention_heads", 0)

    def applied(self) -> AbstractContextManager[None]:
        """Apply the changes for a block."""
        room = _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
        # A model that shares its GPU with a server is on the CPU only between updates.
        forwards = self._model.device.type == "cpu" and self._on_cpu
        forwards = forwards or {module: partial(_lora, module) for module in self._adapted}
        layers = {one: partial(self._layer, forwards.get(one, one.forward), room) for one in self._layers}
        return forward_replaced(forwards | layers)

    def _layer(self, forward: Callable[..., Any], room: float, hidden: Tensor, *args: Any, **options: Any) -> Any:
        """Checkpointing costs a second forward pass, which a CPU with memory to spare does without."""
        tokens = hidden.shape[1]
        stored = len(self._layers) * tokens * (1.5 * self._features + self._heads * tokens / 2) * hidden.itemsize
        if not torch.is_grad_enabled() or (hidden.is_cpu and stored < room):
            return forward(hidden, *args, **options)
        return checkpoint(partial(forward, **options), hidden, *args, use_reentrant=False)


def _is_plain_lora(module: Any) -> bool:
    adapts_linear = isinstance(module, LoraLayer) and isinstance(module.base_layer, torch.nn.Linear)
    return adapts_linear and not module.lora_variant and module.lora_B["default"].bias is None


def _lora(module: Any, inputs: Tensor) -> Tensor:
    """PEFT would keep a float32 copy of each layer's input. The weights and their gradients stay in float32."""
    outputs: Tensor = module.base_layer(inputs)
    if module.disable_adapters:
        return outputs
    down, up = (part["default"].weight.to(outputs.dtype) for part in (module.lora_A, module.lora_B))
    low = linear(inputs, down).flatten(0, -2) * module.scaling["default"]
    return torch.addmm(outputs.flatten(0, -2), low, up.T).view(outputs.shape)
