"""The losses, as pure functions of log-probabilities. Each takes one value per token of one reply."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

_LARGEST_EXPONENT = 20.0


def importance_weights(old: Tensor, sampler: Tensor, cap: float) -> Tensor:
    """Corrects for a sampler that is stale, or computes a little differently from the trainer."""
    return (old - sampler).exp().clamp(max=cap).detach()


def grpo(new: Tensor, old: Tensor, weights: Tensor, advantage: float, *, low: float, high: float) -> Tensor:
    ratio = (new - old).exp()
    return -(weights * torch.minimum(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage)).mean()


def entropic(new: Tensor, old: Tensor, weights: Tensor, advantage: float) -> Tensor:
    """Unclipped policy gradient. What favours the best reply is in the advantage."""
    return -(weights * (new - old).exp() * advantage).mean()


def forward_kl_dpo(winner: Tensor, loser: Tensor, *, beta: float) -> Tensor:
    """Each argument holds a reply's log-probabilities less those of the base model."""
    winning, losing = ((-delta.sum()).clamp(max=_LARGEST_EXPONENT).exp() for delta in (winner, loser))
    return -logsigmoid(beta * (losing - winning))


def imitation(new: Tensor, weight: float) -> Tensor:
    return -weight * new.mean()


def kl_estimate(new: Tensor, reference: Tensor) -> Tensor:
    """KL(new, reference) from tokens that `new` drew. It is never negative."""
    gap = (reference - new).clamp(max=_LARGEST_EXPONENT)
    return (gap.exp() - gap - 1).mean()
