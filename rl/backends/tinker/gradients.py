"""Each loss as a weight for each token: minus its derivative by that token's log-probability.

A server that is sent these weights takes the step of `local/losses.py`, whichever losses it has of its own.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from skerry.evolve.config.rl_settings import RLSettings
from skerry.rl.learning.batches import Example, Objective

Values = NDArray[np.float64]
_MAX_EXPONENT = 20.0


def policy_gradient(objective: Objective, example: Example, new: Values, old: Values, settings: RLSettings) -> Values:
    """`old` holds the log-probabilities from when the update began."""
    sampler, advantage = np.array(example.sampler_logprobs), example.weight / len(new)
    if objective == "sao":
        ratio = np.exp(new - sampler)
        return np.where((ratio > 1 - settings.mask_low) & (ratio < 1 + settings.mask_high), ratio * advantage, 0)
    ratio = np.exp(new - old)
    weights = np.minimum(np.exp(old - sampler), settings.importance_cap) * ratio * advantage
    is_clipped = ratio > 1 + settings.clip_high if advantage > 0 else ratio < 1 - settings.clip_low
    return np.where(is_clipped & (objective == "grpo"), 0, weights)


def kl_penalty(new: Values, base: Values) -> Values:
    """For the k3 estimate of the KL from the base model."""
    return np.expm1(np.minimum(base - new, _MAX_EXPONENT)) / len(new)


def forward_kl_dpo(winner: Values, loser: Values, beta: float) -> list[Values]:
    """Each argument is a reply's log-probabilities minus the base model's."""
    winning, losing = (np.exp(min(-delta.sum(), _MAX_EXPONENT)) for delta in (winner, loser))
    slope = beta * expit(beta * (winning - losing))
    return [np.full_like(winner, slope * winning), np.full_like(loser, -slope * losing)]
