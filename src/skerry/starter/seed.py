import numpy as np


# Only the text between these markers may change.
# EVOLVE-BLOCK-START
def approximate(x):
    return 1 + x
# EVOLVE-BLOCK-END
