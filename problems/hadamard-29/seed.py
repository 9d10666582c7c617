# EVOLVE-BLOCK-START
import numpy as np


def construct(n):
    squares = {i * i % n for i in range(n)}
    return np.array([[1 if (i - j) % n in squares else -1 for j in range(n)] for i in range(n)])
# EVOLVE-BLOCK-END
