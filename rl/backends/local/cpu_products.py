"""Training's matrix products on an x86 CPU, through oneDNN.

torch leaves float32 to MKL, which runs at half of oneDNN's speed on AMD's processors. In bfloat16 it does call oneDNN,
but has the weights rearranged for each product.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


def has_onednn(dtype: torch.dtype) -> bool:
    """Whether this processor has oneDNN's kernels for products in this precision."""
    if not torch.backends.mkldnn.is_available() or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def product(inputs: Tensor, weight: Tensor, plus: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + plus`, rounded once and without a gradient. Only `weight` is transposed at no cost."""
    linear = torch.ops.mkldnn._linear_pointwise
    if plus is None:
        outputs: Tensor = linear.default(inputs, weight, None, "none", [], "")
    else:
        outputs = linear.binary(inputs, plus, weight, None, "add")
    return outputs


def products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for two stacks of matrices."""
    if left.dtype != torch.float32:
        return torch.bmm(left, right)
    return torch.stack([product(one, other.T) for one, other in zip(left, right, strict=True)])


class Projections:
    """Frozen linear layers that read one input. Either each has a plain LoRA, or none has.

    With `packs`, two copies of the weights are kept in oneDNN's own layout, one for each direction.
    """

    def __init__(self, layers: Sequence[Any], *, packs: bool) -> None:
        self.layers, self._packs = layers, packs
        adapted = [layer for layer in layers if hasattr(layer, "lora_A")]
        self._lora = [getattr(one, part)["default"].weight for part in ("lora_A", "lora_B") for one in adapted]
        self.scalings = [layer.scaling["default"] for layer in adapted]

    def __call__(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Each layer's output. The inputs have a row for each token."""
        lora = self._lora if self._lora and not self.layers[0].disable_adapters else []
        outputs: tuple[Tensor, ...] = _Project.apply(self, inputs, *lora)  # type: ignore[no-untyped-call]
        return outputs

    @cached_property
    def forward_weights(self) -> list[Tensor]:
        return [self._arranged(layer.weight.detach()) for layer in self.layers]

    @cached_property
    def backward_weights(self) -> list[Tensor]:
        return [self._arranged(layer.weight.detach().T) for layer in self.layers]

    def _arranged(self, weight: Tensor) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(weight, 256) if self._packs else weight


class _Project(torch.autograd.Function):
    """The layers' LoRAs go down in one product, and each sum is made by the product that supplies its last term."""

    @staticmethod
    def forward(ctx: Any, projections: Projections, inputs: Tensor, *lora: Tensor) -> tuple[Tensor, ...]:
        ctx.projections, count = projections, len(projections.layers)
        changes: list[Any] = [None] * count
        if lora:
            down = torch.cat(lora[:count]).to(inputs.dtype)
            ups = [up.to(inputs.dtype) for up in lora[count:]]
            parts = product(inputs, down).split_with_sizes([up.shape[1] for up in ups], 1)
            lows = [low * scaling for low, scaling in zip(parts, projections.scalings, strict=True)]
            changes = list(map(product, lows, ups))
            ctx.save_for_backward(inputs, down, *ups, *lows)
        outputs = [product(inputs, *both) for both in zip(projections.forward_weights, changes, strict=True)]
        biases = (layer.bias for layer in projections.layers)
        return tuple(one if bias is None else one.add_(bias) for one, bias in zip(outputs, biases, strict=True))

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        by_lora: list[Tensor] = []
        by_inputs, count = None, len(by_outputs)
        by_outputs = tuple(one.contiguous() for one in by_outputs)
        if saved := ctx.saved_tensors:
            inputs, down, ups, lows = saved[0], saved[1], saved[2:-count], saved[-count:]
            each = zip(by_outputs, ups, ctx.projections.scalings, strict=True)
            by_low = torch.cat([product(one, up.T).mul_(scaling) for one, up, scaling in each], 1)
            by_lora += product(by_low.T, inputs.T).float().split_with_sizes([up.shape[1] for up in ups])
            by_lora += [product(low.T, one.T).float().T for low, one in zip(lows, by_outputs, strict=True)]
            by_inputs = product(by_low, down.T)
        if ctx.needs_input_grad[1]:
            for one, weight in zip(by_outputs, ctx.projections.backward_weights, strict=True):
                by_inputs = product(one, weight, by_inputs)
        return None, by_inputs, *by_lora
