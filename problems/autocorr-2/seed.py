# EVOLVE-BLOCK-START
import numpy as np


def value(a):
    b = np.pad(np.convolve(a, a), 1)
    return (2 * b @ b + b[1:] @ b[:-1]) / (3 * b.sum() * b.max())


def construct(start):
    rng = np.random.default_rng()
    best = np.ones(50) if start is None else start
    for _ in range(300):
        trial = np.abs(best + 0.05 * rng.normal(size=len(best)))
        if value(trial) > value(best):
            best = trial
    return best
# EVOLVE-BLOCK-END
