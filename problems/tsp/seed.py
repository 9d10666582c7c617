import numpy as np

# EVOLVE-BLOCK-START
def heuristics(distance_matrix):
    return distance_matrix
# EVOLVE-BLOCK-END
