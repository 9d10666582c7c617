"""A copy of a network for sampling on a CPU, with the linear layers in 8-bit integers.

The LoRA stays apart, in float32. Merging it would mean rounding and rearranging every weight after each update.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

from skerry.rl.models.lora import is_plain_linear, unwrapped

_LARGEST = 127
# Unsigned activations are multiplied fastest. The half turns a cast's truncation into rounding.
_SHIFT, _ROUNDING_SHIFT = 128, torch.tensor(128.5)
_BLOCK = 16  # Channels are rotated in blocks. Larger ones gain little precision for their time.
_ROWS_AT_ONCE = 512  # So many of a layer's weights are rounded at a time, within the cache.
_MIN_WIDTH = 256  # In a narrower network, rounding the activations takes longer than multiplying by them.
# Layers that read the same input are multiplied as one. A wrong guess here would cost time, but not change a result.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


def is_faster_in_int8(network: Any) -> bool:
    """Whether an Int8Copy pays. Without AVX-512 VNNI, products of integers are slow or overflow."""
    return (
        network.device.type == "cpu"
        and torch.cpu._is_vnni_supported()
        and not getattr(network, "is_quantized", False)
        and network.config.get_text_config().hidden_size >= _MIN_WIDTH
        and multiplies_bytes()
    )


def multiplies_bytes() -> bool:
    """Some builds of torch lack oneDNN, and its sums overflow if it is told to keep to AVX2."""
    left, right = torch.full((8, 64), 255, dtype=torch.uint8), torch.full((64, 64), _LARGEST, dtype=torch.int8)
    try:
        return torch.equal(_Matrix(right, torch.ones(64)).multiply(left), (left.float() - _SHIFT) @ right.float())
    except (RuntimeError, AttributeError):
        return False


class _Matrix:
    """Integer weights in oneDNN's own layout, with a scale for each output."""

    def __init__(self, weights: Tensor, scales: Tensor) -> None:
        self._weights = torch.ops.onednn.qlinear_prepack(weights, None), scales, torch.zeros_like(scales).long()

    def multiply(self, unsigned: Tensor) -> Tensor:
        linear = torch.ops.onednn.qlinear_pointwise.default
        outputs: Tensor = linear(unsigned, 1.0, _SHIFT, *self._weights, None, 1.0, 0, torch.float32, "none", [], "")
        return outputs


class Int8Copy:
    """Its `network` takes one byte for each weight of a linear layer, and shares all else with the original."""

    def __init__(self, original: Any) -> None:
        original = unwrapped(original)
        shared = [*original.parameters(), *original.buffers()]
        shared += [module for module in original.modules() if isinstance(module, BaseTunerLayer)]
        substitutes: dict[int, Any] = {id(part): part for part in shared}
        self._products = [Product(layers) for layers in _linear_layers(original)]
        for product in self._products:
            substitutes |= {id(layer): Projection(product, index) for index, layer in enumerate(product.layers)}
        self.network = copy.deepcopy(original, substitutes)

    def refresh(self) -> None:
        """Take up the original's adapter as it is now."""
        for product in self._products:
            product.refresh()


class Product:
    """Linear layers with one input. The weights of each output, and each token's activations, have their own scale.

    A few channels of the input are far larger than the rest, and would take all the precision. Rotating both the
    weights and the activations spreads those channels out, and leaves their product as it was.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers = layers
        self._width, self._sizes = layers[0].in_features, [layer.out_features for layer in layers]
        self._block = math.gcd(self._width, _BLOCK)
        self._rotation = _hadamard(self._block)
        self._matrix = self._quantized()
        self._bias: Tensor | None = None
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        """Take up whatever of the layers is trained."""
        if any(layer.weight.requires_grad for layer in self.layers):
            self._matrix = self._quantized()
        adapted = {index: layer for index, layer in enumerate(self.layers) if hasattr(layer, "lora_A")}
        adapted = {index: layer for index, layer in adapted.items() if not layer.disable_adapters}
        downs = [layer.lora_A["default"].weight * layer.scaling["default"] for layer in adapted.values()]
        self._down = torch.cat(downs).float().T.contiguous() if downs else None
        self._ups = {index: layer.lora_B["default"].weight.float().T.contiguous() for index, layer in adapted.items()}
        self._ranks = list(map(len, downs))
        if any(layer.bias is not None for layer in self.layers):
            biases = [torch.zeros(layer.out_features) if layer.bias is None else layer.bias for layer in self.layers]
            self._bias = torch.cat(biases).float()

    def multiply(self, inputs: Tensor) -> Tensor:
        """The outputs of all the layers side by side, with a row for each token. Both are in float32."""
        rows = self._rotated(inputs)
        peaks = rows.abs().amax(1, keepdim=True)
        unsigned = torch.add(_ROUNDING_SHIFT, rows.div_(peaks), alpha=_LARGEST, out=rows).to(torch.uint8)
        outputs = self._matrix.multiply(unsigned).mul_(peaks)
        if self._down is not None:
            lows = torch.mm(inputs.reshape(-1, self._width), self._down).split_with_sizes(self._ranks, 1)
            parts = outputs.split_with_sizes(self._sizes, 1)
            for low, (index, up) in zip(lows, self._ups.items(), strict=True):
                parts[index].addmm_(low, up)
        return outputs if self._bias is None else outputs.add_(self._bias)

    def output(self, index: int, inputs: Tensor) -> Tensor:
        """One layer's output. Those of the others are kept until they are asked for, with the same input."""
        if inputs is not self._input or index not in self._outputs:
            outputs = self.multiply(inputs.float()).view(*inputs.shape[:-1], -1).to(inputs.dtype)
            self._outputs = dict(enumerate(outputs.split_with_sizes(self._sizes, -1)))
        self._input = inputs if len(self._outputs) > 1 else None
        return self._outputs.pop(index)

    @torch.no_grad()
    def _quantized(self) -> _Matrix:
        weights, scales = torch.empty(sum(self._sizes), self._width, dtype=torch.int8), torch.empty(sum(self._sizes))
        start = 0
        for rows in (rows for layer in self.layers for rows in layer.weight.split(_ROWS_AT_ONCE)):
            rotated, stop = self._rotated(rows.float()), start + len(rows)
            scales[start:stop] = rotated.abs().amax(1).div_(_LARGEST).clamp_(min=1e-30)
            weights[start:stop] = rotated.div_(scales[start:stop, None]).round_()
            start = stop
        return _Matrix(weights, scales / _LARGEST)

    def _rotated(self, rows: Tensor) -> Tensor:
        return torch.mm(rows.reshape(-1, self._block), self._rotation).view(-1, self._width)


class Projection(nn.Module):
    """Stands in for one of a product's layers."""

    def __init__(self, product: Product, index: int) -> None:
        super().__init__()
        self.product, self._index = product, index
        # Some models read these of a layer, as they do of one with a LoRA.
        self.weight, self.bias = product.layers[index].weight, product.layers[index].bias

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product.output(self._index, inputs)


def _linear_layers(module: nn.Module) -> Iterator[list[Any]]:
    """The layers to replace, in lists that share an input. Adapters of other kinds, such as DoRA, stay as they are."""
    linear = {name: child for name, child in module.named_children() if is_plain_linear(child)}
    for names in _SIBLINGS:
        if linear.keys() >= set(names) and len({linear[name].in_features for name in names}) == 1:
            yield [linear.pop(name) for name in names]
    yield from ([layer] for layer in linear.values())
    for child in module.children():
        if not isinstance(child, BaseTunerLayer):
            yield from _linear_layers(child)


@cache
def _hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries are all of one magnitude. Its size is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
