"""Log-probabilities of many replies to one prompt, from one pass over their prefix tree.

The prompt, and any prefix that replies share, is computed once, forward and backward.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from skerry.rl.models.group_attention import attention_named

_MAX_UNFUSED_TOKENS = 768
_ROWS_AT_ONCE = 512  # All the logits of long replies, in float32, would fill a GPU.


class Scored(NamedTuple):
    """A tensor of log-probabilities and one of entropies for each reply, with one value for each token."""

    logprobs: Sequence[Tensor]
    entropies: Sequence[Tensor]


class PrefixTree:
    """A trie of the replies' tokens, in which a prefix that several replies share is stored once.

    Node 0 is the prompt's last token. A reply's last token has no node, since nothing is predicted from it.
    """

    def __init__(self, replies: Sequence[Sequence[int]]) -> None:
        nodes: dict[tuple[int, int], int] = {}
        self.predictors: list[int] = []  # For each reply token, this holds the node whose logits drew it.
        for reply in replies:
            self.predictors.append(node := 0)
            for token in reply[:-1]:
                self.predictors.append(node := nodes.setdefault((node, token), len(nodes) + 1))
        self.parents = [parent for parent, _ in nodes]
        self.tokens = [token for _, token in nodes]

    def visibility(self, prompt_length: int) -> Tensor:
        """Build the attention mask, in which each position sees the prompt, its own ancestors and itself."""
        size = prompt_length + len(self.tokens)
        visible = torch.ones(size, size, dtype=torch.bool).tril()
        for row, parent in enumerate(self.parents, prompt_length):
            visible[row] = visible[prompt_length - 1 + parent]
            visible[row, row] = True
        return visible


def score_replies(
    model: Any, prompt: Sequence[int], replies: Sequence[Sequence[int]], temperature: float = 1.0
) -> Scored:
    """Compute the log-probability and entropy at every token of the replies, in one differentiable forward pass."""
    tree, device = PrefixTree(replies), model.device
    layout = {}
    if len(replies) > 1:
        visible = tree.visibility(len(prompt)).to(device)
        blocked = torch.zeros(visible.shape, dtype=model.dtype, device=device)
        blocked.masked_fill_(~visible, torch.finfo(model.dtype).min)
        layout = {"attention_mask": blocked[None, None], "position_ids": visible.sum(1)[None] - 1}
    ids = torch.tensor([[*prompt, *tree.tokens]], device=device)
    # Given a count in place of these indices, the last layer gets a view, which costs it a copy of its weights.
    predicting = torch.arange(len(prompt) - 1, ids.shape[1], device=device)
    with _fastest_attention(model, ids):
        logits = model(ids, use_cache=False, logits_to_keep=predicting, **layout).logits[0]

    normalisers, entropies = _normalise(logits, temperature)
    rows = torch.tensor(tree.predictors, device=device)
    targets = torch.tensor([token for reply in replies for token in reply], device=device)
    logprobs = logits[rows, targets].float() / temperature - normalisers[rows]
    lengths = [len(reply) for reply in replies]
    return Scored(logprobs.split(lengths), entropies[rows].split(lengths))


def _fastest_attention(model: Any, ids: Tensor) -> AbstractContextManager[None]:
    """Use eager attention for short bfloat16 inputs on a CPU, where the fused kernel is slow.

    Long inputs keep the fused kernel, because eager attention needs memory for every pair of tokens.
    """
    short = ids.is_cpu and model.dtype == torch.bfloat16 and ids.shape[1] <= _MAX_UNFUSED_TOKENS
    return attention_named(model.config, "eager") if short else nullcontext()


def _normalise(logits: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Compute the logsumexp and the entropy of each row of logits, at this temperature."""

    def of(rows: Tensor) -> tuple[Tensor, Tensor]:
        scaled = rows.float() / temperature
        normaliser = scaled.logsumexp(-1)
        return normaliser, normaliser - (scaled.softmax(-1) * scaled).sum(-1)

    if len(logits) <= _ROWS_AT_ONCE:
        return of(logits)
    normalisers, entropies = zip(
        *(checkpoint(of, rows, use_reentrant=False) for rows in logits.split(_ROWS_AT_ONCE)), strict=True
    )
    return torch.cat(normalisers), torch.cat(entropies)
