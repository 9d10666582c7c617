import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evaluators.sandbox.wire import WireError, decode, encode

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner), max_leaves=12
)
SAMPLE = encode({"a": (1, 2.5, "x"), "b": [np.arange(6).reshape(2, 3), {3}, 2**80, 1j]})


@given(VALUES)
def test_plain_data_crosses_unchanged(value):
    assert repr(decode(encode(value))) == repr(value)


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3).T, np.array(True), np.zeros((0, 3), np.int8)])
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


@pytest.mark.parametrize(
    "data",
    [
        b"\x91" * 100 + b"\x00",
        b"\x91" * 100_000 + b"\x00",
        b"\xdd\x7f\xff\xff\xff",
        pickle.dumps(print),
        encode(print, lambda _: 0),
    ],
    ids=["deep", "deeper", "huge list", "pickle", "function"],
)
def test_hostile_messages_are_refused(data):
    with pytest.raises(WireError):
        decode(data)
