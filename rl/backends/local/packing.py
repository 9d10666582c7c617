"""Log-probabilities of many replies to one prompt, from one pass over their prefix tree.

The prompt, and any prefix that replies share, is computed once, forward and backward.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from skerry.rl.backends.local.output_layer import logits_from, score_tokens
from skerry.rl.backends.local.prefix_tree import PrefixTree
from skerry.rl.backends.local.tree_attention import packs_replies, takes_tree, tree_attention


class Scored(NamedTuple):
    """A tensor of log-probabilities and one of entropies for each reply, with one value for each token."""

    logprobs: Sequence[Tensor]
    entropies: Sequence[Tensor]


def score_replies(
    model: Any,
    prompt: Sequence[int],
    replies: Sequence[Sequence[int]],
    temperature: float = 1.0,
    *,
    entropy_gradient: bool = False,
) -> Scored:
    """Compute the log-probability and entropy at every token of the replies, in one pass if the layers allow it.

    The log-probabilities are differentiable, and with `entropy_gradient` the entropies are too.
    """
    passes = [replies] if packs_replies(model) else [[reply] for reply in replies]
    scored = [_score_tree(model, PrefixTree(prompt, some), temperature, entropy_gradient) for some in passes]
    return Scored(
        [values for one in scored for values in one.logprobs], [values for one in scored for values in one.entropies]
    )


def _score_tree(model: Any, tree: PrefixTree, temperature: float, entropy_gradient: bool) -> Scored:
    decoder, on_device = model.get_decoder(), partial(torch.as_tensor, device=model.device)
    layout = {}
    if takes_tree(model):
        layout = {"tree": tree, "tree_config": decoder.config, "position_ids": on_device(tree.positions)[None]}
    with tree_attention(model):
        output = decoder(input_ids=on_device([tree.tokens]), use_cache=False, **layout)
    nodes, tokens = on_device(tree.edges).T
    logprobs, entropies = score_tokens(
        partial(logits_from, model, type(output)),
        output.last_hidden_state[0, nodes],
        tokens,
        vocabulary=decoder.config.vocab_size,
        temperature=temperature,
        entropy_gradient=entropy_gradient,
    )
    edges, lengths = on_device([edge for path in tree.paths for edge in path]), list(map(len, tree.paths))
    return Scored(logprobs[edges].split(lengths), entropies[edges].split(lengths))
