import numpy as np

# EVOLVE-BLOCK-START
def priority(current_grid, blocks, action_mask):
    return np.ones(action_mask.shape)
# EVOLVE-BLOCK-END
