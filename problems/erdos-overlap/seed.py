# EVOLVE-BLOCK-START
import numpy as np


def value(a):
    return 2 / len(a) * np.correlate(a, 1 - a, "full").max()


def construct(start):
    rng = np.random.default_rng()
    best = np.full(50, 0.5) if start is None else start
    for _ in range(300):
        trial = best.copy()
        giver, taker = rng.choice(len(best), 2, replace=False)
        amount = rng.random() * min(trial[giver], 1 - trial[taker])
        trial[giver] -= amount
        trial[taker] += amount
        if value(trial) < value(best):
            best = trial
    return best
# EVOLVE-BLOCK-END
