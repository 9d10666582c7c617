"""Reading what a call wrote. Pickles, arrays, archives and tables hold other bytes for equal or close values."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

_ZIP = b"PK\x03\x04"


def _pickles(file: io.BytesIO) -> list[Any]:
    values = []
    while file.tell() < len(file.getbuffer()):
        values.append(pickle.load(file))
    return values


_LOADERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x80": _pickles,
    b"\x93NUMPY": lambda file: import_module("numpy").load(file, allow_pickle=True),
    b"PAR1\x15": lambda file: import_module("pyarrow.parquet").read_table(file, use_threads=False).to_pydict(),
    _ZIP: lambda file: import_module("torch").load(file, weights_only=False),  # Other archives are unpacked first.
}


def unpacked(name: str, data: bytes | None) -> Iterator[tuple[str, bytes | None]]:
    """Yield each member of a zip archive under the archive's name, and any other file as it is."""
    if data and data.startswith(_ZIP) and zipfile.is_zipfile(io.BytesIO(data)):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not any(member.endswith("/data.pkl") for member in archive.namelist()):
            yield from ((f"{name}/{member}", archive.read(member)) for member in sorted(archive.namelist()))
            return
    yield name, data


def value_of(data: bytes | None) -> Any:
    """Load the values that a file holds. It gives None for text, and for a format that is not known."""
    for start, load in _LOADERS.items():
        if data and data.startswith(start):
            try:
                return load(io.BytesIO(data))
            except Exception:  # Other formats begin in the same way, and the project may lack the library.
                return "(unreadable)"
    return None


def text_of(data: bytes | None) -> str:
    """Give a file's text, or else a mark for one whose values are compared, or else its hash."""
    if not data:
        return "(deleted)" if data is None else "(empty)"
    if data.startswith(tuple(_LOADERS)):
        return "(written)"
    return f"x{hashlib.sha256(data).hexdigest()[:16]}" if b"\0" in data else data.decode(errors="backslashreplace")
