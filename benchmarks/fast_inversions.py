"""The best known value of `speedup`: skerry eval speedup benchmarks/fast_inversions.py"""

from bisect import bisect_right

import numpy as np


def count_inversions(values: np.ndarray) -> int:
    earlier: list[int] = []
    total = 0
    for count, value in enumerate(values.tolist()):
        earlier.insert(place := bisect_right(earlier, value), value)
        total += count - place
    return total
