"""Reading what a call wrote. Pickles, arrays, archives and tables hold other bytes for equal or close values."""

import hashlib
import io
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

_ZIP, _TAR, _TAR_OFFSET = b"PK\x03\x04", b"ustar", 257
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}


def _unpickled(file: io.BytesIO) -> Any:
    values = []
    while file.tell() < len(file.getbuffer()):
        values.append(pickle.load(file))
    return values if len(values) > 1 else values[0]


_LOADERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x80": _unpickled,
    b"\x93NUMPY": lambda file: import_module("numpy").load(file, allow_pickle=True),
    b"PAR1\x15": lambda file: import_module("pyarrow.parquet").read_table(file, use_threads=False).to_pydict(),
    _ZIP: lambda file: import_module("torch").load(file, weights_only=False),  # Other archives are unpacked first.
}


def unpacked(name: str, data: bytes | None) -> list[tuple[str, bytes | None]]:
    """Decompress a file, and list an archive's members under its name. A broken archive stays as it is."""
    with suppress(Exception):
        if data and (members := _members(name, data)):
            return [file for member in sorted(members) for file in unpacked(member, members[member])]
    return [(name, data)]


def _members(name: str, data: bytes) -> dict[str, bytes]:
    """Each name tells the format, since a reader of one cannot open another."""
    for start, module in _COMPRESSORS.items():
        if data.startswith(start):
            return {f"{name} ({module})": import_module(module).decompress(data)}
    if data.startswith(_TAR, _TAR_OFFSET):
        with import_module("tarfile").open(fileobj=io.BytesIO(data)) as tar:
            return {
                f"{name} (tar)/{member.name} (mode {member.mode:#o})": (
                    tar.extractfile(member).read() if member.isfile() else os.fsencode(member.linkname)
                )
                for member in tar
            }
    if data.startswith(_ZIP):
        archive = import_module("zipfile").ZipFile(io.BytesIO(data))
        if not any(member.endswith("/data.pkl") for member in archive.namelist()):  # That is PyTorch's format.
            return {f"{name} (zip)/{member}": archive.read(member) for member in archive.namelist()}
    return {}


def holds_values(data: bytes | None) -> bool:
    """Tell whether a file begins as a pickle, an array, a table or a zip archive does."""
    return data is not None and data.startswith(tuple(_LOADERS))


def values_in(files: Iterable[tuple[str, bytes | None]]) -> list[tuple[str, Any]]:
    """List what each pickle, array or table holds, after that file's name."""
    return [(name, _value_of(data)) for name, data in files if holds_values(data)]


def text_in(files: Iterable[tuple[str, bytes | None]]) -> str:
    """Give each line of each file, after that file's name."""
    lines = []
    for name, data in files:
        lines += [*(f"{name}: {line}" for line in _text_of(data).splitlines(keepends=True)), "\n"]
    return "".join(lines)


def _value_of(data: bytes | None) -> Any:
    """Load the values that a file holds. It gives None for text, and for a format that is not known."""
    for start, load in _LOADERS.items():
        if data and data.startswith(start):
            try:
                return load(io.BytesIO(data))
            except Exception:  # Other formats begin in the same way, and the project may lack the library.
                return "(unreadable)"
    return None


def _text_of(data: bytes | None) -> str:
    """Give a file's text, or else a mark for one whose values are compared, or else its hash."""
    if not data:
        return "(deleted)" if data is None else "(empty)"
    if holds_values(data):
        return "(written)"
    if b"\0" in data:
        return f"binary data with the hash x{hashlib.sha256(data).hexdigest()[:16]}"
    return data.decode(errors="backslashreplace")
