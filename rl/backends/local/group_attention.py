"""Attention for a group of replies to one prompt, which keeps a single copy of the prompt's keys.

The usual cache repeats the prompt for every reply and copies all of it at every token. With a short
reply to a longer prompt, that copying costs more than the model's own arithmetic.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

_NAME = "skerry_group"
_GROWTH_TOKENS = 16  # The cache grows by this much at a time, since growing copies it.


class _LayerCache:
    """One layer's keys and values. The key heads come first, so that each is one matrix product for all rows."""

    def __init__(self, key: Tensor, value: Tensor) -> None:
        # A CPU multiplies such small matrices fastest in float32.
        self._dtype = torch.float32 if key.is_cpu else key.dtype
        self._prompt_keys = key[0].mT.to(self._dtype).contiguous()
        self._prompt_values = value[0].to(self._dtype).contiguous()
        # These are [key heads, rows, tokens, width], and are filled up to `_length`.
        self._keys, self._values = (one[:, :, :0].transpose(0, 1).to(self._dtype, copy=True) for one in (key, value))
        self._length = 0

    def keep(self, rows: Tensor) -> None:
        self._keys, self._values = self._keys.index_select(1, rows), self._values.index_select(1, rows)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._append(key, value)
        rows, key_heads, _, width = key.shape
        queries = (query.to(self._dtype) * scale).view(rows, key_heads, -1, width).transpose(0, 1).contiguous()
        by_head, by_row = (key_heads, -1), (key_heads * rows, -1)
        prompt_length = self._prompt_keys.shape[2]
        on_prompt = torch.bmm(queries.view(*by_head, width), self._prompt_keys)
        on_reply = torch.bmm(queries.view(*by_row, width), keys.mT).view(*by_head, self._length)
        weights = torch.cat([on_prompt, on_reply], 2).softmax(2)
        on_prompt, on_reply = weights.split_with_sizes([prompt_length, self._length], 2)
        mixed = torch.bmm(on_reply.view(*by_row, self._length), values)
        mixed.view(*by_head, value.shape[3]).baddbmm_(on_prompt, self._prompt_values)
        return mixed.view(key_heads, rows, -1).transpose(0, 1).reshape(rows, 1, -1, value.shape[3]).to(query.dtype)

    def _append(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if self._length == self._keys.shape[2]:
            self._keys, self._values = (pad(one, (0, 0, 0, _GROWTH_TOKENS)) for one in (self._keys, self._values))
        self._keys.narrow(2, self._length, 1).copy_(key.transpose(0, 1))
        self._values.narrow(2, self._length, 1).copy_(value.transpose(0, 1))
        length = self._length = self._length + 1
        return self._keys.flatten(0, 1).narrow(1, 0, length), self._values.flatten(0, 1).narrow(1, 0, length)


class GroupCache:
    """A KV cache that holds, for each layer, one row for the prompt and one for each unfinished reply."""

    def __init__(self) -> None:
        self._layers: dict[Any, _LayerCache] = {}

    def keep(self, rows: Tensor) -> None:
        """Make the batch consist of these rows. An index that is repeated branches its reply."""
        for layer in self._layers.values():
            layer.keep(rows)

    def attend(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Store a layer's new keys and values, and return its attention over the prompt and each row's own reply.

        The first call for a layer brings the whole prompt. Each later call brings one token for each row. The
        arguments are [rows, heads, tokens, width], and the result has its tokens before its heads.
        """
        if cache := self._layers.get(layer):
            return cache.attend(query, key, value, scale)
        self._layers[layer] = _LayerCache(key, value)
        # Given fewer key heads than query heads, some GPUs fall back on a kernel that holds every pair of tokens.
        key, value = (one.repeat_interleave(query.shape[1] // key.shape[1], 1) for one in (key, value))
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale).transpose(1, 2)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    scale = options.get("scaling") or query.shape[3] ** -0.5
    return options["group_cache"].attend(module, query, key, value, scale), None


AttentionInterface.register(_NAME, _attention)


def group_attention(config: Any) -> AbstractContextManager[None]:
    """Switch a model to group attention for a block, in which it must be called with a `group_cache`."""
    return attention_named(config, _NAME)


@contextmanager
def attention_named(config: Any, name: str) -> Iterator[None]:
    """Switch a model to the attention implementation that transformers knows by `name`, until the block ends."""
    usual, config._attn_implementation = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation = usual
