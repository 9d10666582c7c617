import itertools

import numpy as np


# EVOLVE-BLOCK-START
def priority(v):
    return 0
# EVOLVE-BLOCK-END


def construct(n):
    places = 3 ** np.arange(n)
    cap, blocked = np.empty((0, n), int), np.zeros(3**n, bool)
    for v in sorted(itertools.product(range(3), repeat=n), key=priority, reverse=True):
        if not blocked[places @ v]:
            blocked[-(cap + v) % 3 @ places] = True
            cap = np.vstack([cap, v])
    return cap
