"""Values across a socket. Whatever arrives is untrusted, so it is bounded and never unpickled."""

import errno
import socket
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import msgpack
from msgpack import ExtType

from skerry.evaluators.sandbox import arrays, frames, values
from skerry.evaluators.sandbox.records import Records, is_record
from skerry.evaluators.sandbox.values import Builders, Parts
from skerry.evaluators.sandbox.values import WireError as WireError

MAX_DEPTH = 64
MAX_CONTAINERS = 1_000_000
_ITEMS_PER_CONTAINER = 32
_SMALL_BYTES, _MAX_KEPT_BUFFER = 4096, 2**20
_KIND, _RECORD = range(2)
_ATOMS = {int, float, bool, str, bytes, type(None)}
_PLAIN = {list, tuple, dict}
_LENGTH = struct.Struct("<I")
_BUILDERS = values.BUILDERS | arrays.BUILDERS | frames.BUILDERS
_LIBRARIES = dict.fromkeys(frames.BUILDERS, "pandas") | {"sparse": "scipy"}
# These kinds cost more than their bytes show, and count as this many collections.
_WEIGHTS: dict[str, Callable[..., int]] = {
    "range": lambda *bounds: len(range(*bounds)) // _ITEMS_PER_CONTAINER,
    "sparse": lambda name, shape, data, *_: 10 + {"lil": abs(int(shape[0])), "dok": len(data)}.get(name[:3], 0),
    **dict.fromkeys(("DataFrame", "Series", "Index", "MultiIndex"), lambda *parts: 10 + len(parts)),
}


class _Mark:
    """The first item of a list that stands for a value of another type. This keeps decoding flat."""

    __slots__ = ("build", "weight")

    def __init__(self, build: Callable[..., Any], weight: Callable[..., int] | None = None) -> None:
        self.build, self.weight = build, weight


@cache
def mark(kind: str) -> ExtType:
    """Return the first item of the list that stands for a value of this kind."""
    return ExtType(_KIND, kind.encode())


# Small calls are made of these two, so they take the shortest path.
_TUPLE, _TUPLE_MARK, _ARRAY_MARK = mark("tuple"), _Mark(tuple), _Mark(_BUILDERS["array"])


class Codec:
    """One side's way to turn values into MessagePack and back. Only one thread may use it at a time.

    This class handles data. Each side's subclass adds the things that stay with it and are sent as numbers.
    """

    trusts_sender = False

    def __init__(self, builders: Builders | None = None) -> None:
        self._records = Records(self.adopt)
        self._marks = {kind.encode(): _Mark(build) for kind, build in (builders or {}).items()}
        self._marks |= {b"tuple": _TUPLE_MARK, b"array": _ARRAY_MARK}
        self._packer: Any = None
        self._containers = self._open_marks = 0
        self._depths: dict[int, int] = {}  # These are the depths of the values that were built from parts, by id.

    def refer(self, value: Any) -> Parts | None:
        """Return what stands for a value that stays on this side, or None if it is to be copied."""
        return None

    def contents(self, array: Any) -> Any:
        """Return what stands for the bytes of an array."""
        return array.tobytes()

    def adopt(self, kind: type) -> None:
        """Take note of a class that was made from the other side's description."""

    def admit(self, library: str) -> None:
        """Raise WireError if no value of this library may arrive."""

    def encode(self, value: Any) -> bytes:
        """Serialise a value, and raise WireError with the name of any type that cannot cross."""
        packer, self._packer = self._packer or msgpack.Packer(default=self._split, strict_types=True), None
        try:
            data: bytes = packer.pack(value)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise WireError(f"the value cannot be sent: {error}") from None
        if len(data) < _MAX_KEPT_BUFFER:
            self._packer = packer
        return data

    def decode(self, data: bytes) -> Any:
        """Rebuild a value, and raise WireError if the bytes are malformed or pass a limit."""
        self._containers = self._open_marks = 0
        try:
            if len(data) > _SMALL_BYTES and not self.trusts_sender:
                _require_complete(data)
            value = msgpack.unpackb(
                data, ext_hook=self._mark, list_hook=self._list, object_hook=self._counted, strict_map_key=False
            )
            if self._open_marks:
                raise ValueError
            if self._containers > MAX_DEPTH and not self.trusts_sender:
                self._depth([value])
        except WireError:
            raise
        except Exception as error:  # Neither msgpack nor the libraries document a closed set of errors.
            if self.trusts_sender:
                raise
            raise WireError(f"the message is malformed ({type(error).__name__})") from None
        finally:
            self._depths.clear()
        return value

    def _split(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is tuple:
            return [_TUPLE, *value]
        parts = None
        if splitter := values.SPLITTERS.get(kind):
            parts = splitter(value)
        elif (library := kind.__module__.partition(".")[0]) == "numpy":
            if _is_python_scalar(kind):
                return value.item()
            parts = arrays.split(value, self.contents)
        elif library in ("pandas", "scipy"):
            parts = frames.split(value) if library == "pandas" else arrays.split_sparse(value)
        if parts := parts or self.refer(value):
            return [mark(parts[0]), *parts[1:]]
        if not is_record(kind):
            raise WireError(f"a {kind.__name__} cannot cross the sandbox")
        description, fields = self._records.split(value)
        return [ExtType(_RECORD, description), *fields]

    def _mark(self, code: int, body: bytes) -> _Mark:
        self._open_marks += 1
        if self._open_marks > MAX_CONTAINERS:
            raise ValueError
        if code == _RECORD:
            return _Mark(self._records.builder(body))
        if body not in self._marks:
            if (kind := body.decode()) in _LIBRARIES:
                self.admit(_LIBRARIES[kind])
            self._marks[body] = _Mark(_BUILDERS[kind], _WEIGHTS.get(kind))
        return self._marks[body]

    def _list(self, items: list[Any]) -> Any:
        if not items or type(items[0]) is not _Mark:
            return self._counted(items)
        first = items.pop(0)
        self._open_marks -= 1
        if first.weight:
            self._containers += first.weight(*items)
        self._counted(items)
        if first is _TUPLE_MARK:
            return tuple(items)
        if first is _ARRAY_MARK or self.trusts_sender:
            return first.build(*items)
        depth = 1 + self._depth(items)  # A builder may copy its parts, so a long chain of them is stopped early.
        self._depths[id(value := first.build(*items))] = depth
        return value

    def _counted(self, container: Any) -> Any:
        self._containers += 1
        if self._containers > MAX_CONTAINERS and not self.trusts_sender:
            raise WireError(f"the value has more than {MAX_CONTAINERS:,} collections; use a numpy array")
        return container

    def _depth(self, items: list[Any]) -> int:
        """Measure how deeply the items are nested, and raise WireError past the limit."""
        depth = deepest = 0
        while items := [item for item in items if type(item) not in _ATOMS]:
            depths = (1 if type(item) in _PLAIN else self._depths.get(id(item), 1) for item in items)
            if (deepest := max(deepest, depth + max(depths))) > MAX_DEPTH:
                raise WireError(f"the value is nested more than {MAX_DEPTH} deep")
            parts = ([*item, *item.values()] if type(item) is dict else item for item in items if type(item) in _PLAIN)
            items, depth = [item for part in parts for item in part], depth + 1
        return deepest


def encode(value: Any) -> bytes:
    """Serialise data, and raise WireError for anything else."""
    return Codec().encode(value)


def decode(data: bytes) -> Any:
    """Rebuild data from untrusted bytes, and raise WireError if they are malformed or pass a limit."""
    return Codec().decode(data)


@cache
def _is_python_scalar(kind: type) -> bool:
    """Tell whether one of NumPy's types is a number or text that Python has too."""
    import numpy as np

    return issubclass(kind, np.bool_ | np.number | np.character) and np.dtype(kind).char not in "gGm"


def _require_complete(data: bytes) -> None:
    """Scan a message without allocating, so that a list with a huge false length fails before it is built."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    unpacker.skip()


class Channel:
    """A socket that carries length-prefixed messages, and refuses incoming ones of more than `limit` bytes."""

    def __init__(self, connection: socket.socket, limit: int = 2**32 - 1) -> None:
        self.socket = connection
        self._limit = limit
        self._reader = open(connection.fileno(), "rb", closefd=False)  # noqa: SIM115

    def send(self, data: bytes) -> None:
        """Send one message, and block until the socket has taken all of it."""
        try:
            self.socket.sendall(_LENGTH.pack(len(data)) + data)
        except OSError as error:
            if error.errno in (errno.ENOTCONN, errno.EPROTOTYPE):  # macOS says so while the other end closes.
                raise BrokenPipeError(errno.EPIPE, error.strerror) from None
            raise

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
