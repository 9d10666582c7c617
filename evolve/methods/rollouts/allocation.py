"""CoBA-RL's rule for sharing a budget of rollouts among prompts, by how often each succeeds."""

import math
from collections.abc import Callable, Sequence
from heapq import nlargest
from statistics import pvariance

LEAST = 2
_HARD, _EASY = 0.05, 0.99
_LARGE_VARIANCE = 0.1667


def preference(failure: float) -> tuple[float, float]:
    """Return alpha and beta of a density over success rates. A model that often fails prefers the easy prompts."""
    if failure <= 0.5:
        failure = 1 / (1 + math.exp(-10 * (failure - 0.5)))
    return 1 + 9 * failure, 10 - 9 * failure


def value(rollouts: int, rate: float, tau: float, alpha: float, beta: float) -> float:
    """Compute the worth of so many rollouts, up to the density's constant factor, which changes no comparison."""
    return -math.expm1(-rollouts * rate * (1 - rate) / tau) * math.pow(rate, alpha - 1) * math.pow(1 - rate, beta - 1)


def allocate(rates: Sequence[float], failure: float, budget: int, most: int) -> list[int]:
    """Give each prompt from 2 to `most` rollouts. They add up to `budget` if those limits allow it.

    `rates` are the prompts' success rates, and `failure` is the model's recent failure rate.
    """
    sizes = [LEAST] * len(rates)

    def hand_out(count: int, prompts: Sequence[int], gain: Callable[[float, int, int], float]) -> None:
        """A rollout's gain follows from its prompt's rate, the size before this round, and what was added since."""
        # Each further rollout gains less than the last, so the largest gains are those of a greedy choice.
        offers = [
            (gain(rates[one], sizes[one], added), -sizes[one] - added, one)
            for one in prompts
            for added in range(most - sizes[one])
        ]
        for *_, one in nlargest(count, offers):
            sizes[one] += 1

    hard = [one for one, rate in enumerate(rates) if rate < _HARD]
    easy = [one for one, rate in enumerate(rates) if rate > _EASY]
    if middle := [one for one, rate in enumerate(rates) if _HARD <= rate <= _EASY]:
        shape = 3 + 9 * min(pvariance(rates[one] for one in middle) / _LARGE_VARIANCE, 1), *preference(failure)
        first = int(min(0.8, 0.6 + 0.4 * len(middle) / len(rates)) * (budget - sum(sizes)))
        hand_out(first, middle, lambda rate, had, n: value(had + n + 1, rate, *shape) - value(had + n, rate, *shape))
    for prompts in (hard, middle, easy):
        # These are Webster's quotients, which share whole rollouts in proportion to the failure rates.
        hand_out(budget - sum(sizes), prompts, lambda rate, _, added: (1 - rate) / (added + 0.5))
    return sizes
