"""Calling a user's function, which may be plain or async, from the event loop."""

import inspect
from collections.abc import Callable
from typing import Any

from anyio import to_thread


def is_async(function: Callable[..., Any]) -> bool:
    """Whether it is an `async def` function, or an object whose call is one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call_on_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. Nothing else runs until a plain function returns."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def call_off_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. A plain function runs in a thread, so it may block."""
    result = await to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    return await result if inspect.isawaitable(result) else result
