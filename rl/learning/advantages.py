"""How much better than the rest of its group, or than earlier replies, each reply did."""

import math
from collections.abc import Sequence
from statistics import mean

import numpy as np
from scipy.optimize import brentq

_MAX_BETA = 2.0**20


def standardised(rewards: Sequence[float], least_spread: float = 0.0) -> list[float]:
    """Compute GRPO's advantages, (reward - mean) / standard deviation. Equal rewards all get zero.

    The deviation counts as at least `least_spread`, so that small differences stay small.
    """
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    values = np.array(rewards)
    return list(map(float, (values - values.mean()) / (max(values.std(ddof=1), least_spread) + 1e-6)))


def above_mean(rewards: Sequence[float], earlier: Sequence[float]) -> list[float]:
    """Compute each reward minus the mean of the earlier ones. The first rewards have only their own mean."""
    baseline = mean(earlier or rewards)  # This mean is exact, so a constant reward gives exactly zero.
    return [reward - baseline for reward in rewards]


def entropic(rewards: Sequence[float], least_spread: float = 0.0) -> list[float]:
    """Compute the advantages for log E[exp(beta * reward)], which favours the best reply over a good average.

    Beta is at most 1 / `least_spread`, so that small differences stay small.
    """
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    beta = min(adaptive_beta(rewards), 1 / least_spread if least_spread else math.inf)
    weights = np.exp(beta * (np.array(rewards) - max(rewards)))
    others = (weights.sum() - weights) / (len(weights) - 1)
    return list(map(float, weights / (others + 1e-12) - 1))


def adaptive_beta(rewards: Sequence[float]) -> float:
    """Choose beta so that KL(softmax(beta * rewards) || uniform) = ln 2.

    That KL cannot exceed ln(group size / ties for best). In a small or tied group this bound is ln 2 or less, so
    beta and the advantages would explode. The target there is half of the bound.
    """
    gaps = np.array(rewards) - max(rewards)
    bound = math.log(len(gaps) / np.count_nonzero(gaps == 0))
    target = math.log(2) if bound > math.log(2) + 1e-9 else bound / 2

    def excess_kl(beta: float) -> float:
        weights = np.exp(beta * gaps)
        return float(beta * (weights @ gaps) / weights.sum() - math.log(weights.mean())) - target

    if excess_kl(_MAX_BETA) < 0:  # The best rewards are too close for any sensible beta to separate.
        return _MAX_BETA
    # Large rewards need a tiny beta, which the default tolerance would round to zero.
    return brentq(excess_kl, 0, _MAX_BETA, xtol=1e-18, maxiter=500)
