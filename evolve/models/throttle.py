"""Fewer requests at once after a rate limit, and slowly more again while all goes well."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    def __init__(self) -> None:
        self.limit = math.inf
        self._active = 0
        self._paused_until = 0.0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while (pause := self._paused_until - time.monotonic()) > 0 or self._active + 1 > self.limit:
            self._freed.clear()
            await (asyncio.sleep(pause) if pause > 0 else self._freed.wait())
        self._active += 1
        try:
            yield
        finally:
            self._active -= 1
            self._freed.set()

    def succeeded(self) -> None:
        self.limit += 1 / self.limit

    def limited(self, seconds: float) -> None:
        """Requests that were already in flight meet the same limit, and do not halve it again."""
        if time.monotonic() >= self._paused_until:
            self.limit = max(1.0, min(self.limit, self._active + 1) / 2)
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
