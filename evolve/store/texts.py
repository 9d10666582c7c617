"""Long texts, each stored once and compressed against a program that it resembles.

A column holds a short text itself, and for a long one the key of a row in `texts`. A row has at most one base, which
has none, so reading any text takes at most two steps.
"""

import hashlib
import sqlite3
from functools import lru_cache

import zstandard

Packed = str | bytes | None
MAX_INLINE_CHARACTERS = 2048
# Source code compresses to about a quarter by itself. A base that saves less than half of that has drifted too far.
_MAX_DELTA_SHARE = 1 / 8
_BASES_CACHED = 32


class Texts:
    """The `texts` table of one connection. It gives SQL the function `unpacked(column)`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._dictionary = lru_cache(_BASES_CACHED)(self._load_dictionary)
        self._compressor = lru_cache(_BASES_CACHED)(
            lambda base: zstandard.ZstdCompressor(dict_data=self._dictionary(base))
        )
        self._decompressor = lru_cache(_BASES_CACHED)(lambda base: zstandard.ZstdDecompressor(self._dictionary(base)))
        connection.create_function("unpacked", 1, self.unpack)

    def unpack(self, value: Packed) -> str | None:
        """The text that a column's value stands for."""
        return self._content(value).decode() if isinstance(value, bytes) else value

    def pack(self, text: str | None, like: Packed = None, *, is_program: bool = False) -> Packed:
        """Store a text, and give the value for its column. `like` is the value of a program that it resembles."""
        if text is None or len(text) <= MAX_INLINE_CHARACTERS:
            return text
        content = text.encode()
        key = hashlib.sha256(content).digest()[:16]
        if self._connection.execute("SELECT 1 FROM texts WHERE key = ?", [key]).fetchone():
            return key
        base = self._base_for(like)
        data = self._compressor(base).compress(content)
        if base and is_program and len(data) > _MAX_DELTA_SHARE * len(content):
            base, data = None, self._compressor(None).compress(content)
        self._connection.execute("INSERT INTO texts (key, base, data) VALUES (?, ?, ?)", [key, base, data])
        return key

    def _base_for(self, like: Packed) -> bytes | None:
        if not isinstance(like, bytes):
            return None
        (base,) = self._connection.execute("SELECT coalesce(base, key) FROM texts WHERE key = ?", [like]).fetchone()
        return bytes(base)

    def _content(self, key: bytes) -> bytes:
        base, data = self._connection.execute("SELECT base, data FROM texts WHERE key = ?", [key]).fetchone()
        return self._decompressor(base).decompress(data)

    def _load_dictionary(self, base: bytes | None) -> zstandard.ZstdCompressionDict | None:
        return zstandard.ZstdCompressionDict(self._content(base), zstandard.DICT_TYPE_RAWCONTENT) if base else None
