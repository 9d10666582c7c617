"""Large inputs that an evaluator passes again and again. Each lies once in a sealed file in memory.

The candidate maps that file privately for each call, so it copies only the pages that it writes to.
"""

import ctypes
import fcntl
import mmap
import os
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

MIN_BYTES = 2**18
_MAX_FILES = 128
_MAX_BYTES = 2**31  # A candidate could hold on to every file, so this counts all that a session ever makes.
_SAMPLES = 256

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def map_privately(descriptor: int, size: int) -> Any:
    """Map a file copy-on-write, until the result is dropped. Python's own mmap would hold a descriptor as long."""
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE, descriptor, 0)
    if address == ctypes.c_void_p(-1).value:
        raise MemoryError
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size)
    return memory


class _File(NamedTuple):
    number: int
    memory: Any
    source: Any  # An immutable source is kept alive, so that its address goes on meaning the same bytes.


class SharedInputs:
    """The evaluator's files for one candidate. An input gets a file when it is met for the second time."""

    def __init__(self) -> None:
        self.descriptors: dict[int, int] = {}
        self._files: dict[Hashable, _File] = {}
        self._seen: set[int] = set()
        self._outdated: list[int] = []
        self._made = self._bytes = 0

    def array(self, array: Any) -> int | None:
        """Return the number of the file that holds this array's present bytes, or None if they must be sent."""
        flat = array.ravel().view("u1")
        root = flat
        while hasattr(root.base, "flags"):
            root = root.base
        # NumPy's read-only flag alone proves nothing: it can be lifted, and another view may be writable.
        if type(root.base) is bytes and not root.flags.writeable:
            return self._number((flat.ctypes.data, flat.size), flat, root)
        key = flat.size, flat[:_SAMPLES].tobytes(), flat[:: flat.size // _SAMPLES | 1].tobytes()
        if (file := self._files.get(key)) and _libc.memcmp(file.memory, flat.ctypes.data, flat.size):
            self._outdated.append(self._files.pop(key).number)
        return self._number(key, flat, None)

    def text(self, text: str | bytes) -> int | None:
        """Return the number of the file that holds these bytes, or this text as UTF-8, or None if it must be sent."""
        return self._number((type(text), text), text, None)

    def close_outdated(self) -> None:
        """Close the files of arrays that have changed since. No message that names one may still be on its way."""
        while self._outdated:
            os.close(self.descriptors.pop(self._outdated.pop()))

    def close(self) -> None:
        """Close every file."""
        self._files.clear()
        self._outdated = list(self.descriptors)
        self.close_outdated()

    def _number(self, key: Hashable, contents: Any, source: Any) -> int | None:
        if key not in self._files:
            if hash(key) not in self._seen:
                self._seen.add(hash(key))
            elif len(self.descriptors) < _MAX_FILES and self._bytes < _MAX_BYTES:
                self._seen.remove(hash(key))
                with suppress(OSError, AttributeError):  # Only Linux has sealed files. Elsewhere inputs are sent.
                    self._files[key] = self._store(contents.encode() if isinstance(contents, str) else contents, source)
        return self._files[key].number if key in self._files else None

    def _store(self, contents: Any, source: Any) -> _File:
        descriptor = os.memfd_create("input", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        self._made, self._bytes = self._made + 1, self._bytes + len(contents)
        self.descriptors[self._made] = descriptor
        with open(descriptor, "wb", closefd=False) as file:
            file.write(contents)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        return _File(self._made, map_privately(descriptor, len(contents)), source)
