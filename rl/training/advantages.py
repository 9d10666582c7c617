"""How much better than the rest of its group each reply did."""

import math
from collections.abc import Sequence

import numpy as np

_LARGEST_BETA = 1e6


def standardised(rewards: Sequence[float]) -> list[float]:
    """GRPO's advantages."""
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    values = np.array(rewards)
    return list(map(float, (values - values.mean()) / (values.std(ddof=1) + 1e-6)))


def entropic(rewards: Sequence[float]) -> list[float]:
    """Advantages for log E[exp(beta * reward)], which favours the best reply over a good average."""
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    weights = np.exp(adaptive_beta(rewards) * (np.array(rewards) - max(rewards)))
    others = (weights.sum() - weights) / (len(weights) - 1)
    return list(map(float, weights / (others + 1e-12) - 1))


def adaptive_beta(rewards: Sequence[float]) -> float:
    """The beta at which the group's softmax is ln 2 from uniform, in KL.

    No beta gets further than ln(size / ties for best). In a small or tied group that is ln 2 or less, so
    beta and the advantages would explode. The aim there is half of what can be reached.
    """
    gaps = np.array(rewards) - max(rewards)
    reachable = math.log(len(gaps) / np.count_nonzero(gaps == 0))
    aim = math.log(2) if reachable > math.log(2) + 1e-9 else reachable / 2

    def divergence(beta: float) -> float:
        weights = np.exp(beta * gaps)
        return float(beta * (weights @ gaps) / weights.sum() - math.log(weights.mean()))

    low, high = 0.0, 1.0
    while divergence(high) < aim and high <= _LARGEST_BETA:
        high *= 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if divergence(middle) < aim else (low, middle)
    return high
