"""Requests to one server, with the only layer of retries. Its key appears in no message."""

import asyncio
import json
import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import openai

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.throttle import Throttle

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_LONGEST_WAIT_SECONDS = 900
_CONNECT_SECONDS = 10
_SHORTEST_SECRET = 8  # a placeholder such as "x" or "EMPTY" is also ordinary text


class Refused(SkerryError):
    """The server answered that the request is wrong, so sending it again would not help."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Endpoint:
    def __init__(self, url: str, api: Api, *, key: str | None = None) -> None:
        self.url, self._api = url, api
        self._key = key or _key_from(api.key_env)
        self._throttle, self._successes = Throttle(), 0
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(api.timeout_seconds, connect=_CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._client.close()

    async def json(
        self, path: str, body: Mapping[str, Any] | None = None, *, on_timeout: Callable[[], None] | None = None
    ) -> Any:
        text = await self.text(path, body, on_timeout=on_timeout)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise SkerryError(f"{self.url} did not answer in JSON. Does --api-base need /v1 at its end?") from None

    async def text(
        self,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        on_timeout: Callable[[], None] | None = None,
        retry: Literal["all", "connection", "none"] = "all",
    ) -> str:
        """GET, or with a body POST."""
        failures, successes = 0, self._successes
        while True:
            wait = min(30.0, 0.5 * 2.0 ** min(failures, 8)) * random.uniform(0.75, 1.25)
            try:
                return await self._send(path, body)
            except openai.APIStatusError as error:
                trouble = f"answered {error.status_code}: {self._redacted(error.response.text)[:500]}"
                if retry != "all" or not _may_pass(error):
                    raise self._refusal(error.status_code, trouble) from None
                wait = _hinted_wait(error.response.headers) or wait
                if error.status_code in (429, 529):
                    self._throttle.limited(min(wait, _LONGEST_WAIT_SECONDS))
                    # While other requests get through, this one is only waiting for its turn.
                    failures, successes = failures * (successes == self._successes), self._successes
            except openai.APIConnectionError as error:
                trouble = f"cannot be reached: {self._redacted(str(error.__cause__ or '') or str(error))}"
                if on_timeout and isinstance(error, openai.APITimeoutError):
                    on_timeout()
            if retry == "none" or failures >= self._api.retries or wait > _LONGEST_WAIT_SECONDS:
                raise SkerryError(f"{self.url} {trouble}\nWhen it works again, repeat the command to resume.")
            failures += 1
            await asyncio.sleep(wait)

    async def model_cards(self) -> list[dict[str, Any]]:
        match await self.json("/models"):
            case {"data": list(cards)}:
                return [card for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str)]
        return []

    async def model_names(self) -> list[str]:
        return [card["id"] for card in await self.model_cards()]

    async def _send(self, path: str, body: Mapping[str, Any] | None) -> str:
        # The typed methods would drop the fields that servers add, and cost more than the request itself.
        async with self._throttle.slot():
            if body is None:
                text = await self._client.get(path, cast_to=str)
            else:
                text = await self._client.post(path, cast_to=str, body=body)
        self._throttle.succeeded()
        self._successes += 1
        return self._redacted(text)

    def _refusal(self, status: int, trouble: str) -> Refused:
        if status in (401, 403):
            fix = f"Check the key in {self._api.key_env}." if self._api.key_env else "Name its key in `key_env`."
        else:
            fix = "Check --model and --api-base." if status == 404 else "Mend that, then repeat the command."
        return Refused(f"{self.url} {trouble}\n{fix}", status, trouble)

    def _redacted(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def _key_from(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and variable != DEFAULT_KEY_VARIABLE and not key:
        shown = variable if variable.isupper() else "The variable that `key_env` names"  # else it may be the key
        raise InputError(f"{shown} is not set. Put the server's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Set it again.")
    return key


def _may_pass(error: openai.APIStatusError) -> bool:
    spent = "insufficient_quota" in error.response.text
    return (error.status_code in (408, 409, 429) or error.status_code >= 500) and not spent


def _hinted_wait(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
