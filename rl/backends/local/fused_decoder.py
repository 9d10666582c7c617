"""Sampling from an 8-bit copy of Llama's layers, in fewer operations than transformers.

In a small model, much of the step from one token to the next goes to starting operations on tiny tensors.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from peft.utils import AuxiliaryTrainingWrapper
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutput
from transformers.models.llama.modeling_llama import LlamaModel
from transformers.models.qwen2.modeling_qwen2 import Qwen2Model

from skerry.rl.backends.local.group_attention import GroupCache
from skerry.rl.backends.local.int8 import Product, Projection
from skerry.rl.models.layers import has_plain_attention


def has_llama_layers(network: Any) -> bool:
    """Whether the decoder is one whose layers we may write out, for sampling or for training."""
    return type(network.get_decoder()) in (LlamaModel, Qwen2Model) and has_plain_attention(network.config)


def fused(network: Any) -> Any:
    """A FusedDecoder of an Int8Copy's network if that is built of the layers written out here, or else the network."""
    if not has_llama_layers(network):
        return network
    decoder = network.get_decoder()
    # An adapter that was made elsewhere may train a norm, or have kept a projection out of the copy.
    parts = [part for layer in decoder.layers for part in (*layer.self_attn.children(), *layer.mlp.children())]
    copied = sum(isinstance(part, Projection) for part in (*parts, network.lm_head)) == 7 * len(decoder.layers) + 1
    wrapped = any(isinstance(part, AuxiliaryTrainingWrapper) for part in decoder.layers.modules())
    return FusedDecoder(network) if copied and not wrapped else network


class FusedDecoder:
    """Takes the place of the network in `sample_group`."""

    def __init__(self, network: Any) -> None:
        self._network, self._decoder = network, network.get_decoder()
        self._layers = [_Layer(layer) for layer in self._decoder.layers]
        self.config, self.device = network.config, network.device

    def __call__(self, ids: Tensor, *, position_ids: Tensor, group_cache: GroupCache, **_: Any) -> Any:
        hidden = self._decoder.embed_tokens(ids).float()
        rotate = _rotation(*self._decoder.rotary_emb(hidden, position_ids))
        for layer in self._layers:
            hidden = layer.add_to(hidden, rotate, group_cache, is_last=layer is self._layers[-1])
        return CausalLMOutput(logits=self._network.lm_head(self._decoder.norm(hidden)))


def signed(sin: Tensor) -> Tensor:
    """The sines of a rotary embedding, as the factors of a head whose halves are swapped."""
    first, second = sin.chunk(2, -1)
    return torch.cat([-first, second], -1)


def rotated(heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Apply a rotary embedding."""
    return torch.addcmul(heads * cos, heads.roll(heads.shape[-1] // 2, -1), signed_sin)


def _rotation(cos: Tensor, sin: Tensor) -> Callable[[Tensor], Tensor]:
    rotate = partial(rotated, cos=cos[0, :, None], signed_sin=signed(sin[0, :, None]))
    if cos.shape[1] > 1:
        return rotate
    # All rows are at one position, so its rotary embedding is one matrix.
    return partial(torch.matmul, other=rotate(torch.eye(cos.shape[2]))[0])


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._attention, self._activation = attention, mlp.act_fn.forward
        self._heads = [attention.config.num_attention_heads, *[attention.config.num_key_value_heads] * 2]
        self._query_key_value = _NormedProduct(layer.input_layernorm, attention.q_proj.product)
        self._gate_up = _NormedProduct(layer.post_attention_layernorm, mlp.gate_proj.product)
        self._output, self._down = attention.o_proj.product, mlp.down_proj.product

    def add_to(self, hidden: Tensor, rotate: Callable[[Tensor], Tensor], cache: GroupCache, *, is_last: bool) -> Tensor:
        """The hidden states are [rows, tokens, width]. The last layer returns only those of the last token."""
        heads = self._query_key_value.multiply(hidden).view(*hidden.shape[:2], sum(self._heads), -1)
        query, key, _ = rotate(heads).transpose(1, 2).split_with_sizes(self._heads, 1)
        value = heads.narrow(2, -self._heads[2], self._heads[2]).transpose(1, 2)
        mixed = cache.attend(self._attention, query, key, value, self._attention.scaling)
        if is_last:
            hidden, mixed = hidden[:, -1:], mixed[:, -1:]
        hidden += self._output.multiply(mixed).view_as(hidden)
        gate, up = self._gate_up.multiply(hidden).chunk(2, 1)
        return hidden.add_(self._down.multiply(self._activation(gate).mul_(up)).view_as(hidden))


class _NormedProduct:
    """An RMS norm and the product that follows it."""

    def __init__(self, norm: Any, product: Product) -> None:
        root = math.sqrt(len(norm.weight))
        self._weight, self._least = (
            norm.weight.detach().float() * root,
            torch.tensor(norm.variance_epsilon).sqrt() * root,
        )
        self._product = product

    def multiply(self, hidden: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(hidden, 2, -1, keepdim=True).hypot_(self._least)
        return self._product.multiply((hidden * self._weight).div_(length))
