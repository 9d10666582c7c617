"""pandas' values on the wire. pandas is not imported until one of them is met."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from skerry.evaluators.sandbox.values import Builders, Parts, WireError, require

_NULLABLE = re.compile(r"boolean|U?Int(8|16|32|64)|Float(32|64)")


def split(value: Any) -> Parts | None:
    """Split a frame, series, index, column or scalar, or return None for anything else of pandas'."""
    import pandas as pd

    kind = type(value)
    if kind is pd.DataFrame:
        return "DataFrame", value.columns, value.index, value.attrs, *(_column(part) for _, part in value.items())
    if kind is pd.Series:
        return "Series", _column(value), value.index, value.name, value.attrs
    if kind is pd.RangeIndex:
        return "RangeIndex", range(value.start, value.stop, value.step), value.name
    if kind is pd.MultiIndex:
        return "MultiIndex", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pd.Index):
        return "Index", _column(value), value.name, _frequency(pd, value)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _split_column(pd, value)
    if value is pd.NA or value is pd.NaT:
        return "missing", value is pd.NA
    if kind is pd.Timestamp:
        return "Timestamp", value.to_datetime64(), _zone(value.tz)
    if kind is pd.Timedelta:
        return "Timedelta", value.to_timedelta64()
    if kind is pd.Period:
        return "Period", value.ordinal, value.freqstr
    return ("Interval", value.left, value.right, value.closed) if kind is pd.Interval else None


def _column(holder: Any) -> Any:
    import numpy as np

    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def _frequency(pd: Any, index: Any) -> str | None:
    """Name an index's frequency, if the name says all of it."""
    with suppress(ValueError):
        timed = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
        if timed and pd.tseries.frequencies.to_offset(index.freqstr) == index.freq:
            return str(index.freqstr) if index.freq else None
    return None


def _zone(zone: Any) -> Any:
    return ZoneInfo(zone.zone) if getattr(zone, "zone", None) else zone  # pandas 2 takes its zones from pytz.


def _split_column(pd: Any, column: Any) -> Parts:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "Categorical", column.codes, dtype.categories, dtype.ordered
    if isinstance(dtype, pd.StringDtype):
        return "strings", dtype.name, dtype.storage, *column.to_numpy(object, na_value=None)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "zoned", column.tz_convert(None).to_numpy(), _zone(dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return "periods", column.asi8, column.freqstr
    if isinstance(dtype, pd.IntervalDtype):
        return "intervals", column.left, column.right, column.closed
    if isinstance(dtype, pd.SparseDtype):
        return "SparseArray", column.to_dense(), column.fill_value, column.kind
    if _NULLABLE.fullmatch(dtype.name):
        return "nullable", column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), column.isna()
    raise WireError(f"a {type(column).__name__} of dtype {dtype} cannot cross the sandbox")


def _checked(pd: Any, column: Any) -> Any:
    """Refuse all but a real column, since pandas would repeat a scalar as often as an index claims."""
    import numpy as np

    real = type(column) is np.ndarray or isinstance(column, pd.api.extensions.ExtensionArray | pd.Index)
    require(real and column.ndim == 1, "a column is malformed")
    return column


def _frame(pd: Any, names: Any, index: Any, attributes: dict[Any, Any], *columns: Any) -> Any:
    rows = pd.RangeIndex(len(_checked(pd, index)))
    series = {number: _series(pd, column, rows, None, {}) for number, column in enumerate(columns)}
    frame = pd.DataFrame(series, index=rows, copy=False)
    frame.index, frame.columns, frame.attrs = index, _checked(pd, names), attributes
    return frame


def _series(pd: Any, column: Any, index: Any, name: Any, attributes: dict[Any, Any]) -> Any:
    require(len(_checked(pd, column)) == len(_checked(pd, index)), "a column and its index differ in length")
    series = pd.Series(column, index, column.dtype, name, copy=False)
    series.attrs = attributes
    return series


def _index(pd: Any, column: Any, name: Any, frequency: str | None) -> Any:
    index = pd.Index(_checked(pd, column), dtype=column.dtype, name=name, copy=False, tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _multi_index(pd: Any, levels: list[Any], codes: list[Any], names: list[Any]) -> Any:
    levels, codes = ([_checked(pd, part) for part in parts] for parts in (levels, codes))
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=True)


def _strings(pd: Any, name: str, storage: str, *items: str | None) -> Any:
    require(all(item is None or type(item) is str for item in items), "a column of strings holds something else")
    with suppress(ImportError, TypeError):  # The other side's pandas may be newer, or have pyarrow.
        missing = {"na_value": float("nan")} if name == "str" else {}
        return pd.array(list(items), pd.StringDtype(storage, **missing))
    return pd.array(list(items), "string")


def _nullable(pd: Any, values: Any, missing: Any) -> Any:
    kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return kinds.get(_checked(pd, values).dtype.kind, pd.arrays.IntegerArray)(values, _checked(pd, missing))


def _in_zone(moments: Any, zone: tzinfo | None) -> Any:
    require(zone is None or isinstance(zone, tzinfo), "a time zone is malformed")  # Text could name a file to read.
    return moments if zone is None else moments.tz_localize("UTC").tz_convert(zone)


def _timestamp(pd: Any, moment: Any, zone: tzinfo | None) -> Any:
    require(moment.dtype.kind == "M" and not moment.ndim, "a Timestamp is malformed")
    return _in_zone(pd.Timestamp(moment), zone)


def _with_pandas(build: Callable[..., Any], *parts: Any) -> Any:
    import pandas as pd

    return build(pd, *parts)


_BUILDERS: Builders = {
    "DataFrame": _frame,
    "Series": _series,
    "Index": _index,
    "MultiIndex": _multi_index,
    "RangeIndex": lambda pd, numbers, name: pd.RangeIndex.from_range(numbers, name),
    "Categorical": lambda pd, codes, *dtype: pd.Categorical.from_codes(_checked(pd, codes), *dtype[:2]),
    "strings": _strings,
    "nullable": _nullable,
    "zoned": lambda pd, moments, zone: _in_zone(pd.DatetimeIndex(_checked(pd, moments)), zone).array,
    "periods": lambda pd, ordinals, unit: pd.arrays.PeriodArray(_checked(pd, ordinals), pd.PeriodDtype(unit)),
    "intervals": lambda pd, left, right, closed: pd.arrays.IntervalArray.from_arrays(left, right, closed),
    "SparseArray": lambda pd, dense, fill, kind: pd.arrays.SparseArray(_checked(pd, dense), fill_value=fill, kind=kind),
    "missing": lambda pd, nullable: pd.NA if nullable else pd.NaT,
    "Timestamp": _timestamp,
    "Timedelta": lambda pd, span: pd.Timedelta(span),
    "Period": lambda pd, ordinal, unit: pd.Period(ordinal=ordinal, freq=unit),
    "Interval": lambda pd, left, right, closed: pd.Interval(left, right, closed),
}
BUILDERS: Builders = {kind: partial(_with_pandas, build) for kind, build in _BUILDERS.items()}
