"""The files that a call is given by their paths, and what it writes to them."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from . import project

_MAX_FILES, _MAX_PATH_CHARACTERS, _MAX_BYTES = 200, 255, 2**24
_TEMPORARY = os.path.join(os.path.basename(project.FOLDER), "tmp")
_LOOSE_FORMATS = (b"\x80", b"\x93NUMPY", b"PK", b"PAR1")  # Values that are equal or close give other bytes in these.

_written: set[str] = set()


class Place:
    """A temporary path and what lay there, which is gone when the call is made again."""

    def __init__(self, name: str, is_text: bool, contents: dict[str, bytes | None]) -> None:
        self._name, self._is_text, self._contents = name, is_text, contents

    def __repr__(self) -> str:
        return repr(os.path.basename(self._name))

    def parts(self) -> tuple[Any, ...]:
        """The arguments that make it again."""
        return self._name, self._is_text, self._contents

    def made(self) -> str | Path:
        """Put the files back, and give their path."""
        path = Path(_TEMPORARY, self._name)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for name, data in self._contents.items():
            (path / name).mkdir() if data is None else (path / name).write_bytes(data)
        return str(path) if self._is_text else path


def place_of(value: Any) -> Any:
    """Give a temporary path as a `Place`, and any other value as it is."""
    if not _is_path(value) or not os.path.isabs(value) or (path := Path(value)).is_relative_to(project.ROOT):
        return value
    if Path(tempfile.gettempdir()) not in path.parents:
        return value
    found = [path, *islice(path.rglob("*"), _MAX_FILES)] if path.exists() else []
    if sum(one.stat().st_size for one in found) > _MAX_BYTES:
        raise OverflowError
    contents = {str(one.relative_to(path)): one.read_bytes() if one.is_file() else None for one in sorted(found)}
    return Place(str(path.relative_to(tempfile.gettempdir())), isinstance(value, str), contents)


@contextmanager
def noting_writes(arguments: Iterable[Any], output: TextIO) -> Iterator[None]:
    """Add to `output` what is written to the files that the arguments, or their attributes, name."""
    values = [one for value in arguments for one in (value, *project.attributes_of(value).values())]
    paths = [os.fspath(value) for value in values if _is_path(value)]
    before = set(_files_at(paths))
    for name in before:
        with suppress(OSError):
            os.utime(name, (0, 0))  # The clock of a file system is too coarse to tell two quick writes apart.
    yield
    for name in _files_at(paths):
        with suppress(OSError):
            if os.stat(name).st_mtime and os.access(name, os.W_OK):
                output.write(f"\nThe file {os.path.basename(name)} holds:\n{_as_text(name)}")
            if name not in before:
                _written.add(name)
                os.unlink(name)


def names_a_file(value: Any) -> bool:
    """Tell whether a text is the path of something that exists, or that a call has written."""
    return type(value) is str and (value in _written or (bool(value.strip("./")) and os.path.exists(value)))


def _is_path(value: Any) -> bool:
    return isinstance(value, Path) or (type(value) is str and len(value) <= _MAX_PATH_CHARACTERS)


def _files_at(paths: Iterable[str]) -> list[str]:
    found: set[str] = set()
    for path in paths:
        inside = sorted(map(str, Path(path).rglob("*"))) if path.startswith(_TEMPORARY) else []
        found.update(name for name in (path, *inside[:_MAX_FILES]) if os.path.isfile(name))
    return sorted(found)


def _as_text(name: str) -> str:
    with open(name, "rb") as file:
        data = file.read(_MAX_BYTES)
    if data.startswith(_LOOSE_FORMATS):
        return ""
    return f"x{hashlib.sha256(data).hexdigest()[:16]}" if b"\0" in data else data.decode(errors="backslashreplace")
