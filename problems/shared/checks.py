"""The checks that come before any arithmetic: type, shape and finiteness."""

from typing import Any

import numpy as np

from skerry import Invalid

# Where floats cannot meet a constraint exactly, a miss this small is repaired, and the repair is scored.
REPAIRABLE = 1e-12


def numbers(value: Any, what: str, shape: tuple[int | None, ...] | None = None) -> np.ndarray:
    """Convert a value to an array of finite floats, or raise Invalid with a message that calls it `what`.

    None in `shape` stands for any length.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise Invalid(f"{what} must have rows of equal length") from None
    if array.dtype.kind not in "biuf":
        raise Invalid(f"{what} must be real numbers, in an array or a list")
    if shape is not None and not _has_shape(array, shape):
        wanted = " x ".join("n" if size is None else str(size) for size in shape)
        raise Invalid(f"{what} must have shape {wanted}, not {' x '.join(map(str, array.shape)) or 'a single number'}")
    if not np.isfinite(array).all():
        raise Invalid(f"{what} must be finite")
    return array.astype(float, copy=False)


def _has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    return array.ndim == len(shape) and all(
        size in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    )
