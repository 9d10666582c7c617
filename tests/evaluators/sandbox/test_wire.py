import pickle
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum
from fractions import Fraction
from functools import reduce
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgpack import ExtType
from scipy import sparse

from skerry.evaluators.sandbox.wire import Codec, WireError, decode, encode, mark
from support.tools import ROOT

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner), max_leaves=12
)
Pair = namedtuple("Pair", "left right")
Color = Enum("Color", {"RED": 1, "BLUE": (2, 3)})
Level = IntEnum("Level", "LOW HIGH")
Mode = Flag("Mode", "READ WRITE")


@dataclass(frozen=True, order=True, slots=True)
class Point:
    x: int
    y: object = None


DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo", name="day")
FRAME = pd.DataFrame(
    {
        "int": np.array([1, 2, 3], "i2"),
        "category": pd.Categorical(["b", None, "a"], ["b", "a", "z"], ordered=True),
        "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
        "truth": pd.array([True, None, False]),
        "Float32": pd.array([1.5, None, 0], "Float32"),
        "string": pd.array(["x", None, "é"], "string"),
        "text": ["x", None, "z"],
        "objects": pd.Series(["x", "y", "z"], DAYS, object),
        "mixed": [(1, 2), pd.NA, Decimal(1)],
        "zoned": DAYS,
        "moments": np.array(["2020-01-01", "NaT", "1900-01-01"], "M8[s]"),
        "spans": DAYS - DAYS[0],
        "periods": pd.period_range("2020-01", periods=3, freq="M"),
        "bins": pd.cut([1, 5, 9], 2),
        "sparse": pd.arrays.SparseArray([0, 0, 4]),
    },
    index=DAYS,
)
SAMPLE = encode(
    {
        "a": (1, 2.5, "x", Point(1), Pair(1, 2), Level.LOW, range(3), Fraction(1, 3), Counter("a")),
        "b": [np.arange(6).reshape(2, 3), {3}, 2**80, 1j, sparse.eye_array(2, format="csr"), FRAME.iloc[:, :3]],
    }
)


def forged(kind, *parts):
    return [mark(kind), *parts]


def record(*description):
    return ExtType(1, msgpack.packb([0, *description]))


def csr(indices, starts, name="csr_array", shape=(2, 2)):
    return encode(forged("sparse", name, list(shape), np.ones(len(indices)), np.array(indices, int), np.array(starts)))


def nested(wrap):
    return encode(reduce(lambda inner, _: wrap(inner), range(70), 0))


@pytest.mark.parametrize(
    "value",
    [
        {frozenset({1}), frozenset({frozenset()})},
        Counter("aab"),
        OrderedDict(b=1, a=2),
        defaultdict(list, a=[1]),
        deque([1, 2], 5),
        [{1: 2}.keys(), {1: 2}.values(), {1: 2}.items(), range(1, 9, 2), slice(None, 2)],
        [Fraction(-1, 3), Decimal("1.50"), Decimal("NaN"), 2j],
        [date(2020, 2, 29), time(1, 2, 3, 4), timedelta(-1, 2, 3), datetime(2020, 1, 1, tzinfo=UTC)],
        datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        {Pair(1, 2): Point(1, Pair([], None))},
        [Color.BLUE, Level.HIGH, Mode.READ | Mode.WRITE],
        [np.datetime64("2020-01-01T00:00:00.000000001"), np.timedelta64(3, "D"), np.matrix([[1, 2]])],
        [pd.NA, pd.NaT, DAYS[2], pd.Timedelta(1), pd.Period("2020Q1"), pd.Interval(0, 1, "both")],
    ],
    ids=lambda value: repr(value)[:30],
)
def test_values_arrive_as_they_were_and_come_back_as_the_same_types(value):
    ours, theirs = Codec(), Codec()
    there = theirs.decode(ours.encode(value))
    back = ours.decode(theirs.encode(there))
    assert repr(there) == repr(back) == repr(value)
    assert type(back) is type(value)


def test_a_record_is_rebuilt_without_its_code_and_is_itself_again_at_home():
    ours, theirs = Codec(), Codec()
    first, second, pair = theirs.decode(ours.encode([Point(1), Point(2), Pair(1, 2)]))
    assert type(first) is type(second) is not Point
    assert first < second and len({first, replace(first)}) == 1 and pair._asdict() == {"left": 1, "right": 2}
    assert ours.decode(theirs.encode(replace(first, y=5))) == Point(1, 5)


def test_a_defaultdict_that_lost_its_factory_says_so():
    table = decode(encode(defaultdict(lambda: 7, a=1)))
    assert table == {"a": 1}
    with pytest.raises(KeyError, match="without its factory"):
        table["b"]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index(["category", "int"]).rename_axis(columns="what"),
        FRAME.set_index("bins"),
        FRAME.set_index("periods").iloc[:0],
        pd.DataFrame(np.eye(2), [1, 1], ["a", "a"]),
        pd.DataFrame(np.eye(2), columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])),
        pd.DataFrame(index=range(2, 9, 3)),
    ],
)
def test_frames_and_series_keep_their_index_types_and_names(frame):
    pd.testing.assert_frame_equal(decode(encode(frame)), frame, check_index_type=True, check_exact=True)
    for _, series in frame.items():
        pd.testing.assert_series_equal(decode(encode(series)), series, check_index_type=True, check_exact=True)


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_sparse_matrices_keep_their_format(layout, family):
    for dense in (np.array([[0, 2, 0], [3, 0, 4]], "f4"), np.zeros((2, 2), bool)):
        arrived = decode(encode(matrix := getattr(sparse, f"{layout}_{family}")(dense)))
        assert type(arrived) is type(matrix)
        np.testing.assert_array_equal(arrived.toarray(), dense, strict=True)


@pytest.mark.parametrize("value", [object(), type("Grid", (list,), {})(), np.ma.array([1]), FRAME.groupby("int")])
def test_any_other_type_is_refused_by_name(value):
    with pytest.raises(WireError, match=f"a {type(value).__name__} cannot cross"):
        encode([value])


def test_the_guest_needs_no_library_but_msgpack_in_pure_python():
    code = """if True:
        import sys, types, collections
        for name in ("skerry", "skerry.evaluators", "skerry.evaluators.sandbox", "skerry.evaluators.sandbox.runtime"):
            sys.modules[name] = types.ModuleType(name)
        sys.modules["skerry.evaluators.sandbox"].__path__ = [sys.argv[1]]
        sys.modules.update(numpy=None, pandas=None, scipy=None)
        from skerry.evaluators.sandbox import guest, wire
        print(wire.decode(wire.encode([collections.namedtuple("P", "x")({(1, 2**70)})])))
    """
    command = [sys.executable, "-c", code, str(ROOT / "evaluators" / "sandbox")]
    assert subprocess.check_output(command, env={"MSGPACK_PUREPYTHON": "1"}, text=True) == f"[P(x={{(1, {2**70})}})]\n"


@given(VALUES)
def test_plain_data_crosses_unchanged(value):
    assert repr(decode(encode(value))) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.array(True),
        np.zeros((0, 3), np.int8),
        np.array([[None, "a"], [(1,), {2}]], object),
        np.array(["a", "éé"]),
        np.array(["a"], "T"),
        np.array([b"x"]),
        np.arange(3, dtype=">u2"),
        np.array(["2020", "NaT"], "M8[D]"),
        np.array([(1, [2.0, 3.0])], [("a", "i1"), ("b", "f4", 2)]),
    ],
)
def test_arrays_keep_their_shape_and_type(array):
    np.testing.assert_array_equal(decode(encode(array)), array, strict=True)


@given(
    st.binary(max_size=64)
    | st.builds(
        lambda at, junk: SAMPLE[:at] + junk + SAMPLE[at + 1 :], st.integers(0, len(SAMPLE)), st.binary(max_size=3)
    )
)
def test_any_bytes_give_a_bounded_value_or_a_wire_error(data):
    with suppress(WireError):
        assert len(repr(decode(data))) < 10_000


HOSTILE = {
    "deep": b"\x91" * 100 + b"\x00",
    "deeper": b"\x91" * 100_000 + b"\x00",
    "deep deques": nested(lambda inner: deque([inner])),
    "deep records": nested(Point),
    "huge list": b"\xdd\x7f\xff\xff\xff",
    "pickle": pickle.dumps(print),
    "function": encode(forged("function", 1)),
    "shared file": encode(forged("shared", 1)),
    "stray mark": encode({"sum": mark("tuple")}),
    "huge range": encode(range(10**12)),
    "huge Decimal": encode(Decimal("1e999999999")),
    "huge Fraction": encode(forged("Fraction", "1e9999", None)),
    "pointers": encode(forged("array", "|O8", bytes(8), 1)),
    "invalid text": encode(forged("array", "<U1", b"\xff" * 4, 1)),
    "huge empty array": encode(forged("array", "<f8", b"", 0, 10**9)),
    "repeated field": encode(forged("structured", [10**7], {"a": np.zeros(1)})),
    "repeated scalar": encode(forged("Series", np.array(1), pd.RangeIndex(10**7), None, {})),
    "bad category": encode(forged("Categorical", np.array([5]), pd.Index([1]), False)),
    "bad level": encode(forged("MultiIndex", [pd.Index([1])], [np.array([5])], [None])),
    "zone as text": encode(forged("Timestamp", np.datetime64(0, "s"), "dateutil/UTC")),
    "column too far": csr([7], [0, 1, 1]),
    "negative column": csr([-1], [0, 1, 1]),
    "rows that go back": csr([], [0, 9, 0]),
    "rows too long": csr([0], [0, 1, 9]),
    "entry too far": csr([0], [2], "coo_array"),
    "huge list of rows": csr([0], [0], "lil_array", (5_000_000, 1)),
    "code as a field": encode([record("dataclass", "A", ["x=print()"], [1, 0, 0, 0]), 1]),
    "special field": encode([record("dataclass", "A", ["__class__"], [1, 0, 0, 0]), 1]),
    "unknown class": encode([record(), 1]),
    "missing field": encode([record("namedtuple", "A", ["x", "y"], []), 1]),
    "member hides the number": encode([record("IntEnum", "A", ["real", "b"], ["int", 1, 2]), 2]),
    "many classes": encode([[record("namedtuple", f"A{number}", [], [])] for number in range(300)]),
}


@pytest.mark.parametrize("data", HOSTILE.values(), ids=HOSTILE)
def test_hostile_messages_are_refused(data):
    with pytest.raises(WireError):
        decode(data)
