"""Plain data across a socket. Whatever arrives is untrusted, so it is bounded and never unpickled."""

import math
import socket
import struct
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
from msgpack import ExtType

MAX_DEPTH = 64
MAX_CONTAINERS = 1_000_000
_MAX_INTEGER_BYTES = 2**16
_ARRAY, _INTEGER, _COMPLEX, _FUNCTION, _TUPLE, _SET = range(6)
_DTYPES = [np.dtype(name) for name in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905
_DTYPE_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_PLAIN: tuple[type, ...] = (float, str, bytes, list, dict)
_CONTAINERS = (list, tuple, dict, set, frozenset)
_LENGTH = struct.Struct("<I")
# A list that starts with one of these stands for another collection, which keeps decoding flat.
_TUPLE_MARK, _SET_MARK = ExtType(_TUPLE, b""), ExtType(_SET, b"")


class WireError(Exception):
    """A value is not plain data, or is past a limit."""


def encode(value: Any, register: Callable[[Any], int] | None = None) -> bytes:
    """Serialise plain data and NumPy arrays as MessagePack, and raise WireError for anything else.

    With `register`, a function is allowed too, and is sent as the number that `register` gives it.
    """

    def simplified(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return _encode_array(item)
        if register and callable(item):
            return ExtType(_FUNCTION, _LENGTH.pack(register(item)))
        return _simplified(item)

    try:
        data: bytes = msgpack.packb(value, default=simplified, strict_types=True)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise WireError(f"the value cannot be sent: {error}") from None
    return data


def _simplified(item: Any) -> Any:
    if isinstance(item, tuple):
        return [_TUPLE_MARK, *item]
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, set | frozenset):
        return [_SET_MARK, *item]
    if isinstance(item, complex):
        return ExtType(_COMPLEX, struct.pack("<2d", item.real, item.imag))
    if isinstance(item, int):
        return ExtType(_INTEGER, item.to_bytes(item.bit_length() // 8 + 1, "little", signed=True))
    if isinstance(item, range):
        return list(item)
    for plain in _PLAIN:
        if isinstance(item, plain):
            return plain(item)
    raise WireError(f"a {type(item).__name__} is not plain data (numbers, text, collections, numpy arrays)")


def _encode_array(array: np.ndarray) -> Any:
    if (code := _DTYPE_CODES.get(array.dtype)) is None:
        return array.tolist()
    return ExtType(_ARRAY, struct.pack(f"<BB{array.ndim}Q", code, array.ndim, *array.shape) + array.tobytes())


def decode(data: bytes, function: Callable[[int], Any] | None = None) -> Any:
    """Rebuild a value from untrusted bytes, and raise WireError if they are malformed or pass a limit.

    With `function`, the number of a registered function is replaced by what `function` returns for it.
    """
    containers = 0

    def counted(container: Any) -> Any:
        nonlocal containers
        containers += 1
        if containers > MAX_CONTAINERS:
            raise WireError(f"the value has more than {MAX_CONTAINERS:,} collections; use a numpy array")
        return container

    def collection(items: list[Any]) -> Any:
        if items and (items[0] is tuple or items[0] is set):
            return counted(items[0](items[1:]))
        return counted(items)

    def extension(code: int, body: bytes) -> Any:
        if code == _FUNCTION and function:
            return function(*_LENGTH.unpack(body))
        return counted(_decode_array(body)) if code == _ARRAY else _decode_scalar(code, body)

    try:
        if len(data) > 4096:
            _require_complete(data)
        value = msgpack.unpackb(
            data, ext_hook=extension, list_hook=collection, object_hook=counted, strict_map_key=False
        )
    except WireError:
        raise
    except Exception as error:  # msgpack documents no closed set of errors.
        raise WireError(f"the message is malformed ({type(error).__name__})") from None
    if containers > MAX_DEPTH:
        _require_shallow(value)
    return value


def _decode_scalar(code: int, body: bytes) -> Any:
    if code in (_TUPLE, _SET):
        return tuple if code == _TUPLE else set
    if code == _COMPLEX:
        return complex(*struct.unpack("<2d", body))
    if code == _INTEGER and len(body) <= _MAX_INTEGER_BYTES:
        return int.from_bytes(body, "little", signed=True)
    raise WireError("the value holds an unknown type, or an integer that is too large")


def _decode_array(body: bytes) -> np.ndarray:
    dtype, dimensions = _DTYPES[body[0]], body[1]
    shape = struct.unpack_from(f"<{dimensions}Q", body, 2)
    if 0 in shape and math.prod(filter(None, shape)) > MAX_CONTAINERS:
        raise WireError("an empty array has a huge shape")
    if dtype.kind == "b":  # NumPy would keep a forged byte, which counts as 255 once it is viewed.
        return np.frombuffer(body, np.uint8, offset=2 + 8 * dimensions).reshape(shape).astype(bool)
    return np.frombuffer(body, dtype, offset=2 + 8 * dimensions).reshape(shape).copy()


def _require_complete(data: bytes) -> None:
    """Scan a message without allocating, so that a list with a huge false length fails before it is built."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    unpacker.skip()


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        parts = ([*item, *item.values()] if isinstance(item, dict) else item for item in level)
        if not (level := [item for part in parts for item in part if isinstance(item, _CONTAINERS)]):
            return
    raise WireError(f"the value is nested more than {MAX_DEPTH} deep")


class Channel:
    """A socket that carries length-prefixed messages, and refuses incoming ones of more than `limit` bytes."""

    def __init__(self, connection: socket.socket, limit: int = 2**32 - 1) -> None:
        self.socket = connection
        self._limit = limit
        self._reader = open(connection.fileno(), "rb", closefd=False)  # noqa: SIM115

    def send(self, data: bytes) -> None:
        """Send one message, and block until the socket has taken all of it."""
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self) -> bytes:
        """Wait for a whole message. Raise EOFError if the other end closes, and WireError if it is too long."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if length > self._limit:
            raise WireError(f"the value is larger than the limit of {self._limit // 2**20} MB (limits.result_mb)")
        return self._read(length)

    def close(self) -> None:
        """Close the socket, which the other end sees as the end of its input."""
        self._reader.close()
        self.socket.close()

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError
        return data
