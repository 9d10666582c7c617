# EVOLVE-BLOCK-START
import numpy as np


def value(a):
    return 2 * len(a) * abs(np.convolve(a, a).max()) / a.sum() ** 2


def construct(start):
    rng = np.random.default_rng()
    best = np.ones(50) if start is None else start
    for _ in range(300):
        trial = best + 0.05 * rng.normal(size=len(best))
        if value(trial) < value(best):
            best = trial
    return best
# EVOLVE-BLOCK-END
