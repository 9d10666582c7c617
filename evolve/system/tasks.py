"""Running coroutines side by side."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first failure alone, so that a caller can catch it by its type."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def for_each(work: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int) -> list[R]:
    """Do the work for each item, beginning them in order and with at most `at_once` under way."""
    waiting, results = enumerate(items), dict[int, R]()

    async def worker() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    async with task_group() as tasks:
        for _ in range(at_once):
            tasks.create_task(worker())
    return [results[index] for index in range(len(results))]
