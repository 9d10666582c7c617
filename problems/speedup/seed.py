import numpy as np

# EVOLVE-BLOCK-START
def count_inversions(values):
    values = values.tolist()
    return sum(a > b for i, a in enumerate(values) for b in values[i + 1 :])
# EVOLVE-BLOCK-END
