# EVOLVE-BLOCK-START
import numpy as np


def place(n):
    angles = 2 * np.pi * np.arange(n) / n
    radius = np.sqrt(3) / 6
    return np.column_stack([0.5 + radius * np.cos(angles), radius + radius * np.sin(angles)])
# EVOLVE-BLOCK-END
