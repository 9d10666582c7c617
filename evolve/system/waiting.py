"""A status line for slow work in another thread or process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

Wait = Callable[[str, str], None]
_SECONDS_BETWEEN_REPORTS = 1.0


@contextmanager
def showing(wait: Wait, topic: str, describe: Callable[[], str]) -> Iterator[None]:
    """Show a description once a second, while a coroutine is in the block. Quick work shows nothing."""
    shown = False

    async def report() -> None:
        nonlocal shown
        for reports in count(1):
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            shown = True
            wait(topic, f"{describe()} ({reports * _SECONDS_BETWEEN_REPORTS:.0f} s)")

    reporting = asyncio.create_task(report())
    try:
        yield
    finally:
        reporting.cancel()
        if shown:
            wait(topic, "")
