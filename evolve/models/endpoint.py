"""Requests to one server, with the only layer of retries. The API key appears in no message."""

import json
import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import openai
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.throttle import Throttle

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_MAX_WAIT_SECONDS = 900
_CONNECT_SECONDS = 10
_MIN_SECRET_LENGTH = 8  # A placeholder such as "x" or "EMPTY" is also ordinary text.
_RATE_LIMITED = (429, 529)
_BACKOFF = wait_exponential(multiplier=0.5, max=30)


class Refused(SkerryError):
    """The server answered that the request is wrong, so sending it again would not help."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Endpoint:
    """An HTTP client for one OpenAI-compatible server, which retries failures and slows down at rate limits.

    The API key is `key`, or else the value of the environment variable that `api.key_env` names.
    """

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
        """Release the HTTP connections. No request can be sent afterwards."""
        await self._client.close()

    async def json(
        self, path: str, body: Mapping[str, Any] | None = None, *, on_timeout: Callable[[], None] | None = None
    ) -> Any:
        """Send a request as `text` does and parse the answer. An answer that is not JSON raises SkerryError."""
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
        """Send a GET, or a POST if there is a body, and return the text of the answer.

        `retry` names the failures after which the request is sent again. `on_timeout` is called for each
        try that times out. An error status that is not retried raises Refused, and any other failure SkerryError.
        """

        def is_retryable(error: BaseException) -> bool:
            if isinstance(error, openai.APIStatusError):
                return retry == "all" and _is_transient(error)
            return isinstance(error, openai.APIConnectionError)

        def report_timeout(state: RetryCallState) -> None:
            if on_timeout and isinstance(_error_of(state), openai.APITimeoutError):
                on_timeout()

        retrying = AsyncRetrying(
            retry=retry_if_exception(is_retryable),
            after=report_timeout,
            wait=_wait_seconds,
            stop=self._stop_after(0 if retry == "none" else self._api.retries),
            reraise=True,
        )
        try:
            return await retrying(self._send, path, body)
        except openai.APIStatusError as error:
            trouble = f"answered {error.status_code}: {self._redacted(error.response.text)[:500]}"
            if not is_retryable(error):
                raise self._refusal(error.status_code, trouble) from None
        except openai.APIConnectionError as error:
            trouble = f"cannot be reached: {self._redacted(str(error.__cause__ or '') or str(error))}"
        raise SkerryError(f"{self.url} {trouble}\nWhen it works again, repeat the command to resume.")

    async def model_cards(self) -> list[dict[str, Any]]:
        """List the server's entries under /models, and skip any that has no id."""
        match await self.json("/models"):
            case {"data": list(cards)}:
                return [card for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str)]
        return []

    async def model_names(self) -> list[str]:
        """List the ids that the server accepts in a request's `model` field."""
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

    def _stop_after(self, retries: int) -> Callable[[RetryCallState], bool]:
        """Make the stop condition of one request. It also tells the throttle of each rate limit that it sees."""
        successes = self._successes

        def stop(state: RetryCallState) -> bool:
            nonlocal successes
            error = _error_of(state)
            if isinstance(error, openai.APIStatusError) and error.status_code in _RATE_LIMITED:
                self._throttle.limited(min(state.upcoming_sleep, _MAX_WAIT_SECONDS))
                if successes != self._successes:
                    # While other requests get through, this one is only waiting for its turn.
                    state.attempt_number, successes = 1, self._successes
            return state.attempt_number > retries or state.upcoming_sleep > _MAX_WAIT_SECONDS

        return stop

    def _refusal(self, status: int, trouble: str) -> Refused:
        if status in (401, 403):
            fix = f"Check the key in {self._api.key_env}." if self._api.key_env else "Name its key in `key_env`."
        else:
            fix = "Check --model and --api-base." if status == 404 else "Mend that, then repeat the command."
        return Refused(f"{self.url} {trouble}\n{fix}", status, trouble)

    def _redacted(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _MIN_SECRET_LENGTH else text


def _key_from(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and variable != DEFAULT_KEY_VARIABLE and not key:
        shown = variable if variable.isupper() else "The variable that `key_env` names"  # It may be the key itself.
        raise InputError(f"{shown} is not set. Put the server's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Set it again.")
    return key


def _is_transient(error: openai.APIStatusError) -> bool:
    spent = "insufficient_quota" in error.response.text
    return (error.status_code in (408, 409, 429) or error.status_code >= 500) and not spent


def _error_of(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _wait_seconds(state: RetryCallState) -> float:
    """Wait as long as the server asks, or else back off exponentially with jitter."""
    error = _error_of(state)
    asked = _retry_after(error.response.headers) if isinstance(error, openai.APIStatusError) else None
    return asked or _BACKOFF(state) * random.uniform(0.75, 1.25)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
