"""Requests to one of Skerry's own subprocesses, which answers through a multiprocessing Connection.

The messages are pickles, so no candidate's process may ever be at the other end.
"""

import asyncio
import pickle
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("!i")


class Link:
    """The asyncio end of a socket to a subprocess. It carries one request and its answer at a time."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, message: Any, seconds: float | None = None) -> Any:
        """Send a message and return the answer.

        It raises TimeoutError after `seconds`, and EOFError or ConnectionError if the process is gone.
        """
        reader, writer = self._streams = self._streams or await asyncio.open_unix_connection(sock=self._socket)
        data = pickle.dumps(message)
        async with asyncio.timeout(seconds):
            writer.write(_LENGTH.pack(len(data)) + data)
            (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
            return pickle.loads(await reader.readexactly(length))

    def close(self) -> None:
        """Close the socket, which the subprocess sees as the end of its input."""
        (self._streams[1] if self._streams else self._socket).close()
