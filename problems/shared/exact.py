"""Exact arithmetic on long sequences, so that rounding can never pass for a record."""

import numpy as np

BITS = 60
MAX_STEPS = 250_000
_LIMB_BITS, _LIMBS = 10, 6


def as_integers(values: np.ndarray) -> np.ndarray:
    """Round values from -1 to 1 to whole units of 2^-60. These integers are the construction that is scored."""
    integers: np.ndarray = np.rint(np.ldexp(values, BITS)).astype(np.int64)
    return integers


def convolve(first: np.ndarray, second: np.ndarray) -> list[int]:
    """Convolve two integer sequences exactly, by cutting them into 10-bit limbs that a float FFT multiplies right."""
    length = len(first) + len(second) - 1
    size = 1 << length.bit_length()
    ours, theirs = (np.fft.rfft(_limbs(sequence), size) for sequence in (first, second))
    total = np.zeros(length, object)
    for place in range(2 * _LIMBS - 1):
        spectrum = sum(ours[limb] * theirs[place - limb] for limb in range(_LIMBS) if 0 <= place - limb < _LIMBS)
        digits = np.rint(np.fft.irfft(spectrum, size)[:length]).astype(np.int64)
        total += digits.astype(object) << (_LIMB_BITS * place)
    return list(total)


def _limbs(integers: np.ndarray) -> np.ndarray:
    """Split integers into rows of 10-bit digits, the lowest first. The highest row keeps the sign."""
    limbs: np.ndarray = integers >> (_LIMB_BITS * np.arange(_LIMBS))[:, None]
    limbs[:-1] &= (1 << _LIMB_BITS) - 1
    return limbs
