"""The checks that come before any arithmetic: type, shape and finiteness."""

from numbers import Real
from typing import Any

import numpy as np

from skerry import Invalid

# Where floats cannot meet a constraint exactly, a miss this small is repaired, and the repair is scored.
REPAIRABLE = 1e-12


def numbers(value: Any, what: str, shape: tuple[int | None, ...] | None = None, *, finite: bool = False) -> np.ndarray:
    """Convert a value to an array of finite floats, or raise Invalid with a message that calls it `what`.

    None in `shape` stands for any length. An infinity, or an integer beyond the floats, becomes the largest float of
    its sign, so that it keeps its rank among priorities. With `finite`, it is refused.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise Invalid(f"{what} must have rows of equal length") from None
    if array.dtype.kind == "O" and all(isinstance(item, Real) for item in array.flat):  # Some integer passes 64 bits.
        array = np.reshape([_float(item) for item in array.flat], array.shape)
    if array.dtype.kind not in "biuf":
        raise Invalid(f"{what} must be real numbers, in an array or a list")
    if shape is not None and not _has_shape(array, shape):
        wanted = " x ".join("n" if size is None else str(size) for size in shape)
        raise Invalid(f"{what} must have shape {wanted}, not {' x '.join(map(str, array.shape)) or 'a single number'}")
    array = array.astype(float, copy=False)
    if np.isfinite(array).all():
        return array
    if finite or np.isnan(array).any():
        raise Invalid(f"{what} must be finite" if finite else f"{what} must not be NaN")
    return np.asarray(np.nan_to_num(array))


def _float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    return array.ndim == len(shape) and all(
        size in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    )
