"""NumPy's arrays and SciPy's sparse matrices on the wire. Neither library is imported until its value is met."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from skerry.evaluators.sandbox.values import Builders, Parts, require

_DTYPE = re.compile(r"[<>|]([biufcSU][1-9]\d*|[mM]8(\[([1-9]\d*)?[a-zA-Z]+\])?)")
_SPARSE_CLASS = re.compile(r"(csr|csc|bsr|coo|dia|dok|lil)_(matrix|array)")
_MAX_EMPTY_SHAPE = 1_000_000
_MAX_SPARSE_SIDE = 2**26
_MAX_CODE_POINT = 0x10FFFF


def split(value: Any, contents: Callable[[Any], Any]) -> Parts | None:
    """Split one of NumPy's values, or return None if it is no data. `contents` stands in for an array's bytes."""
    import numpy as np

    kind = type(value)
    if kind is np.matrix:
        return "matrix", np.asarray(value)
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if kind is np.recarray:
        return "recarray", np.asarray(value)
    if kind is not np.ndarray and kind is not np.memmap:
        return None
    dtype = value.dtype
    if dtype.names:
        return "structured", list(value.shape), {name: value[name] for name in dtype.names}
    if dtype.kind in "OT":
        return "objects", dtype.kind, list(value.shape), *value.ravel().tolist()
    return None if dtype.kind == "V" else ("array", dtype.str, contents(value), *value.shape)


@lru_cache(64)
def _dtype(name: str) -> Any:
    import numpy as np

    require(_DTYPE.fullmatch(name), "an array has an unknown dtype")
    return np.dtype(name)


def _array(name: str, contents: Any, *shape: int) -> Any:
    import numpy as np

    if isinstance(contents, ctypes.Array):  # This is a private mapping of the evaluator's own bytes.
        return np.frombuffer(memoryview(contents), _dtype(name)).reshape(shape)
    require(type(contents) is bytes, "an array has no contents")
    flat = np.frombuffer(contents, _dtype(name))
    if name[1] == "b":  # NumPy would keep a forged byte, which counts as 255 once it is viewed.
        flat = flat.view(np.uint8).astype(bool)
    elif name[1] == "U":
        require(flat.view(f"{name[0]}u4").max(initial=0) <= _MAX_CODE_POINT, "an array holds invalid text")
    return _shaped(flat.copy(), shape)


def _shaped(flat: Any, shape: Sequence[int]) -> Any:
    array = flat.reshape(shape)
    if not flat.size:
        require(math.prod(filter(None, array.shape)) <= _MAX_EMPTY_SHAPE, "an empty array has a huge shape")
    return array


def _objects(kind: str, shape: list[int], *items: Any) -> Any:
    import numpy as np

    flat = np.fromiter(items, object, len(items))
    if kind == "T":
        require(all(type(item) is str for item in items), "an array of strings holds something else")
    return _shaped(flat.astype("T") if kind == "T" else flat, shape)


def _structured(shape: list[int], fields: dict[str, Any]) -> Any:
    import numpy as np

    depth = len(shape)
    matching = (type(field) is np.ndarray and list(field.shape[:depth]) == shape for field in fields.values())
    require(fields and all(matching), "the fields of an array differ in shape")
    array = np.empty(shape, [(name, field.dtype, field.shape[depth:]) for name, field in fields.items()])
    for name, field in fields.items():
        array[name] = field
    return array


def _viewed(class_name: str) -> Callable[[Any], Any]:
    def build(array: Any) -> Any:
        import numpy as np

        return np.ndarray.view(array, getattr(np, class_name))

    return build


def split_sparse(value: Any) -> Parts | None:
    """Split a sparse matrix or array, or return None for anything else of SciPy's."""
    if not _SPARSE_CLASS.fullmatch(name := type(value).__name__):
        return None
    if value.format == "dia":
        parts = [value.data, value.offsets]
    elif value.format in ("csr", "csc", "bsr"):
        parts = [value.data, value.indices, value.indptr]
    else:
        entries = value.tocoo()
        parts = [entries.data, *(getattr(entries, "coords", None) or (entries.row, entries.col))]
    return "sparse", name, [int(side) for side in value.shape], *parts


def _sparse(name: str, shape: list[int], data: Any, *indices: Any) -> Any:
    """Build a sparse matrix. SciPy's compiled code trusts the indices, so every one is checked first."""
    import numpy as np
    from scipy import sparse

    fault, layout, sides = "a sparse matrix is malformed", name[:3], tuple(shape)
    require(_SPARSE_CLASS.fullmatch(name) and all(type(part) is np.ndarray for part in (data, *indices)), fault)
    require(data.dtype.kind in "biufc" and all(part.dtype.kind == "i" and part.ndim == 1 for part in indices), fault)
    require(max(sides) <= _MAX_SPARSE_SIDE, f"a sparse matrix has a side longer than {_MAX_SPARSE_SIDE:,}")
    if layout in ("coo", "dok", "lil"):
        require(all(((part >= 0) & (part < side)).all() for part, side in zip(indices, sides, strict=True)), fault)
        return getattr(sparse, f"coo{name[3:]}")((data, indices), shape=sides).asformat(layout)
    if layout == "dia":
        require(((indices[0] >= -_MAX_SPARSE_SIDE) & (indices[0] <= _MAX_SPARSE_SIDE)).all(), fault)
        return getattr(sparse, name)((data, indices[0]), shape=sides)
    columns, starts = indices
    require((starts[:-1] <= starts[1:]).all(), fault)  # SciPy leaves this out when the last one is zero.
    if layout == "bsr":
        require(all(side % block == 0 for side, block in zip(sides, data.shape[1:], strict=True)), fault)
    matrix = getattr(sparse, name)((data, columns, starts), shape=sides)
    matrix.check_format(full_check=True)
    return matrix


BUILDERS: Builders = {
    "array": _array,
    "objects": _objects,
    "structured": _structured,
    "scalar": lambda array: array.reshape(())[()],
    "matrix": _viewed("matrix"),
    "recarray": _viewed("recarray"),
    "sparse": _sparse,
}
