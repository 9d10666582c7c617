"""Fewer requests at once after a rate limit or a long queue, and slowly more again while all goes well."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    """A limit on concurrent requests, with additive increase and multiplicative decrease. It starts unlimited."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._active = 0
        self._paused_until = 0.0
        self._slow_seconds = math.inf
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait until no pause is in force and the limit allows another request, and count it until the block ends."""
        while (pause := self._paused_until - time.monotonic()) > 0 or self._active + 1 > self.limit:
            self._freed.clear()
            await (asyncio.sleep(pause) if pause > 0 else self._freed.wait())
        self._active += 1
        try:
            yield
        finally:
            self._active -= 1
            self._freed.set()

    def succeeded(self, seconds: float) -> None:
        """Raise the limit by about one for each full round of requests, unless they are slow enough to queue again."""
        if seconds < self._slow_seconds:
            self.limit += 1 / self.limit

    def queued(self, served: int, timeout: float) -> None:
        """Lower the limit after a request timed out in the server's queue, while `served` others were answered."""
        self.limit = max(1.0, min(self.limit, served / 2))
        self._slow_seconds = timeout / 2

    def limited(self, seconds: float) -> None:
        """Halve the limit after a rate limit or a long queue, and pause new requests for `seconds`.

        Requests that were already in flight meet the same rate limit, and do not halve it again during the pause.
        """
        if time.monotonic() >= self._paused_until:
            self.limit = max(1.0, min(self.limit, self._active + 1) / 2)
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
