"""Llama's layers for training on a CPU, in fewer and faster operations than transformers and autograd make of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from skerry.rl.backends.local.cpu_attention import TreeAttention
from skerry.rl.backends.local.cpu_products import Projections, has_onednn
from skerry.rl.backends.local.fused_decoder import has_llama_layers, rotated, signed
from skerry.rl.backends.local.prefix_tree import PrefixTree
from skerry.rl.models.lora import is_plain_linear, unwrapped

_PACKED_SHARE_OF_MEMORY = 0.1


def cpu_forwards(model: Any) -> dict[nn.Module, Callable[..., Tensor]]:
    """A `forward` for each layer and for the output layer, or none if the model is not one that is written out here."""
    network = unwrapped(model)
    if network.device.type != "cpu" or not has_llama_layers(network) or not has_onednn(network.dtype):
        return {}
    layers, head = network.get_decoder().layers, network.get_output_embeddings()
    if not all(map(_has_only_plain_loras, layers)):
        return {}
    room = _PACKED_SHARE_OF_MEMORY * psutil.virtual_memory().total
    packs = network.dtype == torch.bfloat16 and 2 * network.get_memory_footprint() < room
    forwards: dict[nn.Module, Callable[..., Tensor]] = {
        layer: _Layer(layer, packs=packs, is_last=layer is layers[-1]) for layer in layers
    }
    if type(head) is nn.Linear and not any(weight.requires_grad for weight in head.parameters()):
        forwards[head] = partial(_logits, Projections([head], packs=packs))
    return forwards


def _has_only_plain_loras(layer: Any) -> bool:
    """An adapter that was made elsewhere may leave a projection out, or train a norm or a bias."""
    parts = [*layer.self_attn.children(), *layer.mlp.children()]
    adapted = sum(is_plain_linear(part) and hasattr(part, "lora_A") for part in parts)
    return adapted == 7 and sum(weight.requires_grad for weight in layer.parameters()) == 2 * adapted


def _logits(head: Projections, hidden: Tensor) -> Tensor:
    return head(hidden.squeeze(0))[0].unsqueeze(0)


class _Layer:
    def __init__(self, layer: Any, *, packs: bool, is_last: bool) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._layer, self._is_last = layer, is_last
        self._heads = attention.config.num_key_value_heads, -1, attention.head_dim
        self._query_key_value = Projections([attention.q_proj, attention.k_proj, attention.v_proj], packs=packs)
        self._gate_up = Projections([mlp.gate_proj, mlp.up_proj], packs=packs)
        self._output, self._down = (Projections([one], packs=packs) for one in (attention.o_proj, mlp.down_proj))

    def __call__(
        self, inputs: Tensor, *, position_embeddings: tuple[Tensor, Tensor], tree: PrefixTree, **_: Any
    ) -> Tensor:
        layer, hidden = self._layer, inputs.squeeze(0)
        projected = self._query_key_value(_normed(layer.input_layernorm, hidden))
        query, key, value = (one.unflatten(1, self._heads) for one in projected)
        cos, sin = (one[0, :, None, None] for one in position_embeddings)
        query, key = (rotated(one, cos, signed(sin)) for one in (query, key))
        key, value = (one.squeeze(2).transpose(0, 1).contiguous() for one in (key * layer.self_attn.scaling, value))
        # Of the last layer's outputs, nothing reads those for the prompt's tokens before its last.
        if unread := self._is_last * (tree.prompt_length - 1):
            query, hidden = query[unread:], hidden[unread:]
        mixed = TreeAttention.apply(query, key, value, tree)  # type: ignore[no-untyped-call]
        hidden = hidden + self._output(mixed.flatten(1))[0]
        gate, up = self._gate_up(_normed(layer.post_attention_layernorm, hidden))
        hidden = hidden + self._down(layer.mlp.act_fn(gate) * up)[0]
        return (nn.functional.pad(hidden, (0, 0, unread, 0)) if unread else hidden).unsqueeze(0)


def _normed(norm: Any, hidden: Tensor) -> Tensor:
    normed: Tensor = _RmsNorm.apply(hidden, norm.weight.float(), norm.variance_epsilon)  # type: ignore[no-untyped-call]
    return normed


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        rows = hidden.to(torch.float32, copy=True)
        scales = torch.linalg.vector_norm(rows, 2, 1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
        ctx.save_for_backward(hidden, weight, scales)
        return rows.mul_(scales).mul_(weight).to(hidden.dtype)

    @staticmethod
    def backward(ctx: Any, by_normed: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, scales = ctx.saved_tensors
        rows, slopes = hidden.float(), by_normed.to(torch.float32, copy=True).mul_(weight)
        along = torch.linalg.vecdot(slopes, rows)[:, None].mul_(scales.square())
        return slopes.addcmul_(rows, along, value=-1 / len(weight)).mul_(scales).to(hidden.dtype), None, None
