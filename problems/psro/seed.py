import numpy as np

# EVOLVE-BLOCK-START
def training_mixture(payoffs, t):
    return np.ones(len(payoffs))

def final_mixture(payoffs):
    return np.ones(len(payoffs))
# EVOLVE-BLOCK-END
