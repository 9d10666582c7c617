"""Middleware for vLLM, whose own key check leaves out routes such as /sleep and /collective_rpc.

vLLM imports a copy of this file, perhaps in an environment without Skerry.
"""

import hmac
import os
from typing import Any


class RequireKey:
    """An ASGI application that answers 401 to any request without the server's key."""

    def __init__(self, app: Any) -> None:
        self._app, self._expected = app, f"Bearer {os.environ['VLLM_API_KEY']}".encode()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(given, self._expected):
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b""})
