"""Reading files as people save them, and writing files that survive a crash."""

import os
import resource
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import webencodings

from skerry.evolve.errors import InputError

PathName = str | PathLike[str]

MAX_TEXT_BYTES = 1_000_000
_OPEN_FILES = 1024


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a file as UTF-8, or as the UTF-16 that its byte-order mark names, with every line ending made LF."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes.")
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    return plain_newlines(text)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file in any encoding that `read_text` accepts. A syntax error raises InputError."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def plain_newlines(text: str) -> str:
    """Replace Windows (CRLF) and old Mac (CR) line endings with LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot, with question marks."""
    return text.encode(errors="replace").decode()


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Write each text at its path in the folder, in order. A reader never sees half of a file."""
    for name, text in texts.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(".draft")).write_bytes(text.encode())
        draft.replace(path)


def publish_folder(draft: Path, final: Path) -> None:
    """Give a finished folder its name, so that it is either whole or absent after a crash."""
    for path in (*draft.iterdir(), draft):
        _sync(path)
    draft.rename(final)
    _sync(final.parent)


def allow_open_files() -> None:
    """Raise a low limit on open files to that of Linux. The 256 of macOS is too few for workers and requests."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
