# EVOLVE-BLOCK-START
import numpy as np


def pack(n):
    side = int(np.ceil(np.sqrt(n)))
    radius = 0.5 / side - 1e-12
    return [((i % side + 0.5) / side, (i // side + 0.5) / side, radius) for i in range(n)]
# EVOLVE-BLOCK-END
