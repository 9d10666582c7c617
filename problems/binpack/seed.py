import numpy as np


# EVOLVE-BLOCK-START
def priority(item, bins):
    return -np.arange(len(bins))
# EVOLVE-BLOCK-END
