"""Log-probabilities and entropies from hidden states, a chunk of rows at a time.

Each result is one number for a row, so its derivative is one vector of the hidden size. That is computed while the
chunk's logits exist, and they are then neither kept for the backward pass nor computed again.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from skerry.rl.backends.local.passes import forward_replaced
from skerry.rl.models.memory import LOGITS_AT_ONCE

_CPU_ROWS = 256  # A larger chunk gets fresh pages from the system each time.
_CPU_SOFTMAX_ROWS = 4  # The float32 forms of so few stay in the cache.


def logits_from(model: Any, output_type: type, hidden: Tensor) -> Tensor:
    """Run what follows the decoder. This is the model's own code, so any scale or cap on its logits applies."""
    with forward_replaced({model.get_decoder(): lambda *_, **__: output_type(last_hidden_state=hidden[None])}):
        logits: Tensor = model(hidden.new_zeros((1, 1), dtype=torch.long), use_cache=False).logits
    return logits.squeeze(0)


def score_tokens(
    head: Callable[[Tensor], Tensor],
    hidden: Tensor,
    tokens: Tensor,
    *,
    vocabulary: int,
    temperature: float,
    entropy_gradient: bool,
) -> tuple[Tensor, Tensor]:
    """Compute each token's log-probability, and the entropy of its row, which has a gradient only if asked."""
    rows = _CPU_ROWS if hidden.is_cpu else max(1, LOGITS_AT_ONCE // vocabulary)
    chunks = [
        _score_chunk(head, some, their_tokens[:, None], temperature, entropy_gradient)
        for some, their_tokens in zip(hidden.split(rows), tokens.split(rows), strict=True)
    ]
    logprobs, entropies = map(torch.cat, zip(*chunks, strict=True))
    return logprobs, entropies


def _score_chunk(
    head: Callable[[Tensor], Tensor], hidden: Tensor, tokens: Tensor, temperature: float, entropy_gradient: bool
) -> tuple[Tensor, Tensor]:
    leaf = hidden.detach().requires_grad_(torch.is_grad_enabled() and hidden.requires_grad)
    logits = head(leaf)
    logprobs, entropies = logits.new_empty((2, len(logits)), dtype=torch.float32).unbind()
    # These are minus the derivatives by the logits, of the log-probabilities and then of the entropies.
    descents = [torch.empty_like(logits) for _ in range(leaf.requires_grad * (1 + entropy_gradient))]
    at_once, values = _CPU_SOFTMAX_ROWS if logits.is_cpu else len(logits), logits.detach()
    for rows in (slice(start, start + at_once) for start in range(0, len(logits), at_once)):
        logprobs[rows], entropies[rows] = _softmax(
            values[rows], tokens[rows], temperature, [one[rows] for one in descents]
        )
    if not descents:
        return logprobs, entropies

    def attached(values: Tensor, descent: Tensor) -> Tensor:
        """Give the values a gradient, from minus their derivative by the logits."""
        (slopes,) = torch.autograd.grad(logits, leaf, descent, retain_graph=True)
        linear: Tensor = torch.linalg.vecdot(hidden, slopes).float() / -temperature
        return values + (linear - linear.detach())

    return attached(logprobs, descents[0]), attached(entropies, descents[1]) if entropy_gradient else entropies


def _softmax(logits: Tensor, tokens: Tensor, temperature: float, descents: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Compute the log-probabilities and the entropies, and fill in the descents."""
    logs = (logits if temperature == 1 else logits.float() / temperature).log_softmax(-1, torch.float32)
    probabilities = logs.softmax(-1)  # On a CPU, this is faster than `exp`.
    logprobs = logs.gather(1, tokens)
    entropies = -logs.mul_(probabilities).sum(-1)
    if len(descents) > 1:
        descents[1].copy_(logs.addcmul_(probabilities, entropies[:, None]))
    if descents:
        descents[0].copy_(probabilities.scatter_(1, tokens, logprobs.expm1()))
    return logprobs[:, 0], entropies
