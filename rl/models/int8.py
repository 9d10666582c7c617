"""A copy of a network for sampling on a CPU, with the adapter merged in and the linear layers in 8-bit integers."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

_LARGEST = 127
_BLOCK = 64
_MIN_WIDTH = 256  # In a narrower network, rounding the activations takes longer than multiplying by them.
# Layers that read the same input are multiplied as one. A wrong guess here would cost time, but not change a result.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
_ZERO = torch.zeros(())


def is_faster_in_int8(network: Any) -> bool:
    """Whether an Int8Copy pays. Without AVX-512 VNNI, torch multiplies integers in a plain loop."""
    return (
        network.device.type == "cpu"
        and torch.cpu._is_vnni_supported()
        and not getattr(network, "is_quantized", False)
        and network.config.get_text_config().hidden_size >= _MIN_WIDTH
    )


class Int8Copy:
    """Its `network` takes one byte for each weight of a linear layer, and shares all else with the original."""

    def __init__(self, original: Any) -> None:
        original = original.get_base_model() if hasattr(original, "peft_config") else original
        shared = [*original.parameters(), *original.buffers()]
        shared += [module for module in original.modules() if isinstance(module, BaseTunerLayer)]
        substitutes: dict[int, Any] = {id(part): part for part in shared}
        self._products = [_Product(layers) for layers in _linear_layers(original)]
        for product in self._products:
            substitutes |= {id(layer): _Projection(product, index) for index, layer in enumerate(product.layers)}
        self.network = copy.deepcopy(original, substitutes)

    def refresh(self) -> None:
        """Take up the original's adapter as it is now."""
        for product in self._products:
            if product.is_trained:
                product.quantize()


class _Product:
    """Linear layers with one input. Each row of weights and each token has a scale of its own."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers = layers
        self.is_trained = any(parameter.requires_grad for layer in layers for parameter in layer.parameters())
        self._sizes = [layer.out_features for layer in layers]
        self._rotation = _hadamard(math.gcd(layers[0].in_features, _BLOCK))
        self._weights = torch.empty(sum(self._sizes), layers[0].in_features, dtype=torch.int8)
        self._transposed, self._scales = self._weights.T, torch.empty(sum(self._sizes))
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}
        self.quantize()

    @torch.no_grad()
    def quantize(self) -> None:
        parts = zip(self.layers, self._weights.split(self._sizes), self._scales.split(self._sizes), strict=True)
        for layer, weights, scales in parts:
            rounded, peaks = self._rounded(_merged(layer))
            weights.copy_(rounded)
            scales.copy_(peaks[:, 0] / _LARGEST**2)

    def output(self, index: int, inputs: Tensor) -> Tensor:
        if inputs is not self._input or index not in self._outputs:
            rounded, peaks = self._rounded(inputs.float())
            outputs = torch._int_mm(rounded.to(torch.int8), self._transposed).float().mul_(self._scales).mul_(peaks)
            outputs = outputs.view(*inputs.shape[:-1], -1).to(inputs.dtype)
            if len(self._sizes) == 1:
                return outputs
            self._outputs = dict(enumerate(outputs.split_with_sizes(self._sizes, -1)))
        outputs = self._outputs.pop(index)
        self._input = inputs if self._outputs else None
        return outputs

    def _rounded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Rows as whole numbers, and their largest magnitudes.

        A few channels are far larger than the rest, and would take all the precision. Rotating both the weights and
        the activations spreads those channels out, and leaves their product as it was.
        """
        rotated = torch.mm(rows.reshape(-1, len(self._rotation)), self._rotation).view(-1, rows.shape[-1])
        peaks = rotated.abs().amax(-1, keepdim=True)
        return torch.addcdiv(_ZERO, rotated, peaks, value=_LARGEST, out=rotated).round_(), peaks


class _Projection(nn.Module):
    """Stands in for one of a product's layers."""

    def __init__(self, product: _Product, index: int) -> None:
        super().__init__()
        self._product, self._index = product, index
        # Some models read these of a layer, as they do of one with a LoRA.
        self.weight, self.bias = product.layers[index].weight, product.layers[index].bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self._product.output(self._index, inputs)
        return outputs if self.bias is None else outputs + self.bias


def _linear_layers(module: nn.Module) -> Iterator[list[Any]]:
    """The layers to replace, in lists that share an input. Adapters of other kinds, such as DoRA, stay as they are."""
    linear = {name: child for name, child in module.named_children() if _is_linear(child)}
    for names in _SIBLINGS:
        if linear.keys() >= set(names) and len({linear[name].in_features for name in names}) == 1:
            yield [linear.pop(name) for name in names]
    yield from ([layer] for layer in linear.values())
    for child in module.children():
        if not isinstance(child, BaseTunerLayer):
            yield from _linear_layers(child)


def _is_linear(module: Any) -> bool:
    if type(module) is lora.Linear and not module.lora_variant and not module.lora_bias["default"]:
        module = module.base_layer
    return type(module) is nn.Linear


def _merged(layer: Any) -> Tensor:
    weight: Tensor = layer.weight.float()
    if isinstance(layer, nn.Linear):
        return weight
    down, up = layer.lora_A["default"].weight.float(), layer.lora_B["default"].weight.float()
    return torch.addmm(weight, up, down, alpha=layer.scaling["default"])


@cache
def _hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries are all of one magnitude. Its size is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
