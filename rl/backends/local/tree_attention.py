"""Attention over a prefix tree, a block of queries at a time. No mask or score matrix covers every pair of tokens."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

from skerry.rl.backends.local.group_attention import attention_named
from skerry.rl.backends.local.prefix_tree import PrefixTree
from skerry.rl.models.layers import Layer, layers_of

_NAME = "skerry_tree"
# A fused kernel holds only a block's mask. Without one, a block holds a score for each head too.
_FUSED_QUERIES, _UNFUSED_QUERIES = 512, 128
MAX_STORED_TOKENS = 4096  # The blocks of a longer sequence are computed again in the backward pass.


class _Terms(NamedTuple):
    scale: float
    window: int | None
    cap: float | None
    sinks: Tensor | None


def takes_tree(model: Any) -> bool:
    """Whether the model lets us replace its attention layers, and each is of a kind that we compute."""
    return bool(model.get_decoder().is_backend_compatible()) and Layer.OTHER not in layers_of(model.config)


def packs_replies(model: Any) -> bool:
    """Whether several replies can share a pass. A recurrent layer would carry one reply's state into the next."""
    return takes_tree(model) and Layer.RECURRENT not in layers_of(model.config)


def tree_attention(model: Any) -> AbstractContextManager[None]:
    """Switch a model that takes a tree to this attention for a block, in which it must be called with a `tree`."""
    return attention_named(model.get_decoder().config, _NAME) if takes_tree(model) else nullcontext()


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    tree: PrefixTree = options["tree"]
    config = options["tree_config"]
    slides = layers_of(config)[module.layer_idx] == Layer.SLIDING_WINDOW
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    terms = _Terms(scale, config.sliding_window if slides else None, options.get("softcap"), options.get("s_aux"))
    # A CPU's fused kernel is slower than plain products in 16 bits.
    fused = terms.cap is None and terms.sinks is None and not (query.is_cpu and query.itemsize == 2)
    # These are [key heads, queries for each key head, tokens, width].
    query, key, value = query[0].unflatten(0, (key.shape[1], -1)), key[0, :, None], value[0, :, None]

    start = min(tree.trunk, terms.window or tree.trunk) if fused else 0
    first, rest = query.split([start, query.shape[2] - start], 2)
    mixed = [_fused(first, key[:, :, :start], value[:, :, :start], None, scale)] if start else []
    if rest.shape[2]:
        attend = partial(checkpoint, _block, use_reentrant=False) if query.shape[2] > MAX_STORED_TOKENS else _block
        # The blocks' gradients are summed into this, which 16 bits would round too often.
        memory = torch.cat([key, value], -1).float()
        for block in rest.split(_FUSED_QUERIES if fused else _UNFUSED_QUERIES, 2):
            mixed.append(attend(block, memory, tree, start, terms, fused))
            start += block.shape[2]
    return torch.cat([one.permute(2, 0, 1, 3) for one in mixed]).flatten(1, 2)[None], None


def visibility(
    tree: PrefixTree, start: int, stop: int, window: int | None, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The nodes that any node of this range attends to, and for each of the range, those that are hidden from it."""
    seen = tree.seen_by(start, stop, window)
    on_device = partial(torch.as_tensor, device=device)
    nodes, rows = on_device(seen), torch.arange(start, stop, device=device)[:, None]
    hidden = (rows < nodes) | (rows >= on_device(tree.ends[seen]))
    if window:
        hidden |= on_device(tree.positions[start:stop, None] - window) >= on_device(tree.positions[seen])
    return nodes, hidden


def _block(query: Tensor, memory: Tensor, tree: PrefixTree, start: int, terms: _Terms, fused: bool) -> Tensor:
    stop, width = start + query.shape[2], query.shape[3]
    nodes, hidden = visibility(tree, start, stop, terms.window, query.device)
    key, value = memory.index_select(2, nodes).to(query.dtype).tensor_split([width], -1)
    if fused:
        return _fused(query, key, value, ~hidden, terms.scale)
    return _unfused(query, key, value, hidden, terms)


def _fused(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, scale: float) -> Tensor:
    # With `enable_gqa`, any GPU without flash attention would fall back on a whole score matrix.
    key, value = (one.expand(-1, query.shape[1], -1, -1) for one in (key, value))
    return scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None, scale=scale)


def _unfused(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor, terms: _Terms) -> Tensor:
    scores = ((query * terms.scale).flatten(1, 2) @ key[:, 0].mT).unflatten(1, query.shape[1:3])
    if terms.cap:
        scores = (scores / terms.cap).tanh() * terms.cap
    scores = scores + torch.zeros_like(hidden, dtype=scores.dtype).masked_fill_(hidden, -torch.inf)
    if terms.sinks is None:
        weights = scores.softmax(-1)
    else:  # A sink takes a share of the attention, and adds no value.
        sinks = terms.sinks.view(*query.shape[:2], 1, 1).expand(*scores.shape[:3], 1)
        weights = torch.cat([scores, sinks.to(scores.dtype)], -1).softmax(-1)[..., :-1]
    mixed: Tensor = (weights.flatten(1, 2) @ value[:, 0]).unflatten(1, query.shape[1:3])
    return mixed


AttentionInterface.register(_NAME, _attention)
