"""Attention for a group of replies to one prompt, which keeps a single copy of the prompt's keys.

The usual cache repeats the prompt for every reply and copies all of it at every token. With a short
reply to a longer prompt, that copying costs more than the model's own arithmetic.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

_NAME = "skerry_group"


class GroupCache:
    """A KV cache that holds, for each layer, one row for the prompt and one for each unfinished reply."""

    def __init__(self) -> None:
        self.prompt: dict[int, tuple[Tensor, Tensor]] = {}
        self.replies: dict[int, tuple[Tensor, Tensor]] = {}

    def keep(self, rows: Tensor) -> None:
        """Make the batch consist of these rows. An index that is repeated branches its reply."""
        self.replies = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.replies.items()}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Store a layer's new keys and values, and return its attention over the prompt and each row's own reply.

        The first call for a layer brings the whole prompt. Each later call brings one token for each row.
        """
        if layer not in self.prompt:
            # Kept as [key heads, tokens, width]; a CPU multiplies such small matrices fastest in float32.
            precision = torch.float32 if key.is_cpu else key.dtype
            self.prompt[layer] = key[0].to(precision), value[0].to(precision)
            return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=True)

        prompt_keys, prompt_values = self.prompt[layer]
        keys, values = key.to(prompt_keys.dtype), value.to(prompt_keys.dtype)
        if layer in self.replies:
            earlier_keys, earlier_values = self.replies[layer]
            keys, values = torch.cat([earlier_keys, keys], 2), torch.cat([earlier_values, values], 2)
        self.replies[layer] = keys, values

        rows, key_heads, _, width = keys.shape
        queries = query.reshape(rows, key_heads, -1, width).to(keys.dtype) * scale
        scores = torch.cat([torch.einsum("rhgw,htw->rhgt", queries, prompt_keys), queries @ keys.mT], -1)
        weights = scores.softmax(-1, dtype=torch.float32).to(keys.dtype)
        on_prompt, on_reply = weights.split([prompt_keys.shape[1], keys.shape[2]], -1)
        mixed: Tensor = torch.einsum("rhgt,htw->rhgw", on_prompt, prompt_values) + on_reply @ values
        return mixed.reshape(query.shape).to(query.dtype)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    mixed = options["group_cache"].attend(module.layer_idx, query, key, value, options["scaling"])
    return mixed.transpose(1, 2), None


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
