"""The losses, as pure functions of log-probabilities. Each takes one value per token of one reply."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

_MAX_EXPONENT = 20.0


def importance_weights(old: Tensor, sampler: Tensor, cap: float) -> Tensor:
    """Compute truncated importance weights, for a sampler that is stale or differs numerically from the trainer."""
    return (old - sampler).exp().clamp(max=cap).detach()


def grpo(new: Tensor, old: Tensor, weights: Tensor, advantage: float, *, low: float, high: float) -> Tensor:
    """Compute the clipped surrogate loss, averaged over tokens, with the ratio clipped to [1 - low, 1 + high]."""
    ratio = (new - old).exp()
    return -(weights * torch.minimum(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage)).mean()


def entropic(new: Tensor, old: Tensor, weights: Tensor, advantage: float) -> Tensor:
    """Compute the unclipped policy-gradient loss. The preference for the best reply comes from the advantage."""
    return -(weights * (new - old).exp() * advantage).mean()


def token_mask(ratio: Tensor, *, low: float, high: float) -> Tensor:
    """Tell which tokens SAO trains on: those whose ratio is strictly between 1 - low and 1 + high."""
    return (ratio > 1 - low) & (ratio < 1 + high)


def sao(new: Tensor, sampler: Tensor, advantage: float, *, low: float, high: float) -> Tensor:
    """Compute SAO's loss. A token's weight is its ratio to the sampler, or 0 outside the mask, for either sign."""
    ratio = (new - sampler).exp().detach()
    return -(ratio.where(token_mask(ratio, low=low, high=high), 0) * advantage * new).mean()


def forward_kl_dpo(winner: Tensor, loser: Tensor, *, beta: float) -> Tensor:
    """Compute DPO's loss under forward KL. Each tensor is a reply's log-probabilities minus the base model's."""
    winning, losing = ((-delta.sum()).clamp(max=_MAX_EXPONENT).exp() for delta in (winner, loser))
    return -logsigmoid(beta * (losing - winning))


def imitation(new: Tensor, weight: float) -> Tensor:
    """Compute the supervised loss of a reply, which is its mean negative log-likelihood times `weight`."""
    return -weight * new.mean()


def kl_estimate(new: Tensor, reference: Tensor) -> Tensor:
    """Estimate KL(new ‖ reference) from tokens that `new` drew, with the k3 estimator, which is never negative."""
    gap = (reference - new).clamp(max=_MAX_EXPONENT)
    return (gap.exp() - gap - 1).mean()
