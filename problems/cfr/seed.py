import numpy as np

# EVOLVE-BLOCK-START
def update_regrets(regrets, instant, t):
    return regrets + instant

def action_weights(regrets, instant, t):
    return np.maximum(regrets, 0)

def average_weight(t):
    return 1
# EVOLVE-BLOCK-END
