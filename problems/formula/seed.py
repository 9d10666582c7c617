import numpy as np


# EVOLVE-BLOCK-START
def acceleration(x, v, t):
    return -x
# EVOLVE-BLOCK-END
