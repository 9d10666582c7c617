"""Scores an eviction policy. The evaluator keeps the cache's contents itself, so a hit cannot be claimed."""

from typing import Any

import numpy as np

from skerry import Invalid

CAPACITY, REQUESTS = 100, 4000


def evaluate(program: Any) -> float:
    return hit_rate(program, seed=0)


def holdout(program: Any) -> float:
    return hit_rate(program, seed=1)


def hit_rate(program: Any, seed: int) -> float:
    rng = np.random.default_rng(seed)
    popular, scan = rng.zipf(1.2, REQUESTS) % 2000, 2000 + np.arange(REQUESTS)
    requests = np.where(rng.random(REQUESTS) < 0.7, popular, scan).tolist()

    cache = program.Cache(CAPACITY)  # The instance stays in the sandbox.
    held, hits = set(), 0
    for key in requests:  # `cache.access.map(requests)` is faster, but would show the policy the future.
        hits += key in held
        held.add(key)
        victim = cache.access(key)
        if isinstance(victim, int):
            held.discard(victim)
        if len(held) > CAPACITY:
            raise Invalid(f"the cache holds more than {CAPACITY} keys")
    return hits / REQUESTS
