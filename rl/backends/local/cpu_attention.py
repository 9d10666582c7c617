"""Attention over a prefix tree on a CPU, where plain products beat the fused kernel.

The backward pass is written out, because autograd would give each block a gradient for the keys of the whole tree.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from skerry.rl.backends.local.cpu_products import products
from skerry.rl.backends.local.prefix_tree import PrefixTree
from skerry.rl.backends.local.tree_attention import visibility

_QUERIES = 96
# A longer tree's weights are computed again in the backward pass, which takes no longer than to get fresh pages.
_MAX_STORED_TOKENS = 1024


class _Block(NamedTuple):
    rows: slice
    nodes: Tensor  # These are the nodes that any of the rows sees.
    mask: Tensor  # This is added to the last scores of each row. Every row sees the nodes before those.

    def weights(self, query: Tensor, key: Tensor) -> Tensor:
        scores = products(query, key.mT)
        scores.view(len(key), len(self.mask), -1, len(self.nodes))[..., -self.mask.shape[2] :].add_(self.mask)
        return torch.softmax(scores, -1, out=scores)


@lru_cache(2)
def _blocks(tree: PrefixTree, first: int, dtype: torch.dtype) -> list[_Block]:
    blocks = []
    for start in range(first, len(tree.tokens), _QUERIES):
        stop = min(start + _QUERIES, len(tree.tokens))
        nodes, hidden = visibility(tree, start, stop, None, torch.device("cpu"))
        hidden = hidden[:, None, int(hidden.any(0).byte().argmax()) :]
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        blocks.append(_Block(slice(start - first, stop - first), nodes, mask))
    return blocks


class TreeAttention(torch.autograd.Function):
    """The keys and values are [key heads, tokens, width], and the keys are already scaled.

    The queries and the result are [tokens, key heads, queries for each key head, width], for the tree's last tokens.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, tree: PrefixTree) -> Tensor:
        ctx.blocks = _blocks(tree, key.shape[1] - len(query), query.dtype)
        mixed, stored = torch.empty_like(query), []
        for block in ctx.blocks:
            weights = block.weights(_take(query, block), key.index_select(1, block.nodes))
            _put(mixed, block, products(weights, value.index_select(1, block.nodes)))
            stored.append(weights if key.shape[1] <= _MAX_STORED_TOKENS else None)
        ctx.save_for_backward(query, key, value, *stored)
        return mixed

    @staticmethod
    def backward(ctx: Any, by_mixed: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, *stored = ctx.saved_tensors
        by_query = torch.empty_like(query)
        # The blocks' gradients are summed into these, which 16 bits would round too often.
        by_key, by_value = torch.zeros(2, key.shape[1], len(key), key.shape[2])
        for block, kept in zip(ctx.blocks, stored, strict=True):
            queries, by_rows = _take(query, block), _take(by_mixed, block)
            keys, values = key.index_select(1, block.nodes), value.index_select(1, block.nodes)
            weights = block.weights(queries, keys) if kept is None else kept
            by_scores = torch._softmax_backward_data(products(by_rows, values.mT), weights, -1, weights.dtype)
            _put(by_query, block, products(by_scores, keys))
            for total, left, right in (by_key, by_scores, queries), (by_value, weights, by_rows):
                total.index_add_(0, block.nodes, products(left.mT, right).float().transpose(0, 1).contiguous())
        return by_query, by_key.transpose(0, 1), by_value.transpose(0, 1), None


def _take(tokens: Tensor, block: _Block) -> Tensor:
    """A block's rows, as one matrix for each key head."""
    return tokens[block.rows].transpose(0, 1).flatten(1, 2)


def _put(tokens: Tensor, block: _Block, matrices: Tensor) -> None:
    tokens[block.rows] = matrices.unflatten(1, (-1, tokens.shape[2])).transpose(0, 1)
