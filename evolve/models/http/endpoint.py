"""Requests to one server, with the only layer of retries. The API key appears in no message."""

import json
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import SkerryError, Stop
from skerry.evolve.models.http.connection import Connection, bearer
from skerry.evolve.models.http.failures import ACCOUNT_FAULT, Failure, Kind, Refused, Unanswerable
from skerry.evolve.models.http.outage import Outage
from skerry.evolve.models.http.stream import parse_answer
from skerry.evolve.models.http.throttle import Throttle

_MAX_WAIT_SECONDS = 900
_MAX_LONE_FAILURES = 10
_BACKOFF = wait_exponential(multiplier=0.5, max=10)

T = TypeVar("T")
Retry = Literal["all", "connection", "none"]


class Endpoint:
    """A client for one server, which retries failures, waits out outages and adapts its concurrency."""

    def __init__(
        self,
        url: str,
        api: Api,
        *,
        key: str = "",
        headers: Callable[[str], Mapping[str, str]] = bearer,
        say: Callable[[str], None] = lambda _: None,
        wait: Callable[[str, str], None] = lambda *_: None,
        is_stopping: Callable[[], bool] = bool,
    ) -> None:
        self.url, self._api, self._is_stopping = url, api, is_stopping
        self.connection = Connection(url, key, headers(key), api.timeout_seconds)
        self._throttle, self._outage = Throttle(), Outage(url, say, wait)
        self.successes = 0

    async def close(self) -> None:
        """Release the HTTP connections. No request can be sent afterwards."""
        self._outage.end()
        await self.connection.close()

    async def text(self, path: str, body: Mapping[str, Any] | None = None, *, retry: Retry = "all") -> str:
        """Send a GET, or a POST if there is a body, and return the text of the answer."""
        return await self._fetch(path, body, str, retry)

    async def json(self, path: str, body: Mapping[str, Any] | None = None, *, retry: Retry = "all") -> Any:
        """Send a request as `text` does and parse the answer. An error inside it counts as that status."""
        return await self._fetch(path, body, parse_answer, retry)

    async def model_cards(self, retry: Retry = "all") -> list[dict[str, Any]]:
        """List the server's entries under /models, and skip any that has no id."""
        match await self.json("/models", retry=retry):
            case {"data": list(cards)}:
                return [card for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str)]
        return []

    async def model_names(self, retry: Retry = "all") -> list[str]:
        """List the ids that the server accepts in a request's `model` field."""
        return [card["id"] for card in await self.model_cards(retry)]

    async def retrying(self, send: Callable[[], Awaitable[T]], retry: Retry = "all", *, counts: bool = True) -> T:
        """Call `send` until it raises no Failure of the kinds that `retry` names.

        A success shows that the server works if it `counts`. An error status that is not retried raises Refused,
        and any other lasting failure raises SkerryError.
        """

        async def once() -> T:
            async with self._throttle.slot():
                began = time.monotonic()
                result = await send()
            self._throttle.succeeded(time.monotonic() - began)
            self._outage.end()
            self.successes += counts
            return result

        def is_retryable(error: BaseException) -> bool:
            if not isinstance(error, Failure) or error.kind is Kind.REJECTED or retry == "none":
                return False
            if error.kind is Kind.GARBLED:
                return self.successes > 0  # Until the server has worked, the likely cause is a wrong URL.
            return retry == "all" or not error.status

        retrying = AsyncRetrying(
            retry=retry_if_exception(is_retryable), wait=_wait_seconds, stop=self._stop_condition(), reraise=True
        )
        try:
            return await retrying(once)
        except Failure as failure:
            reason = self.connection.redacted(failure.reason)
            message = f"{self.url} {reason[:500]}\n{self._remedy(failure)}"
            refused = failure.status and not is_retryable(failure)
            raise (Refused(message, failure.status, reason) if refused else SkerryError(message)) from None

    async def _fetch(self, path: str, body: Mapping[str, Any] | None, parse: Callable[[str], T], retry: Retry) -> T:
        data = None if body is None else json.dumps(body).encode()

        async def send() -> T:
            answer = bytearray()
            await self.connection.send(path, data, answer.extend)
            return parse(self.connection.redacted(answer.decode(errors="replace")))

        # A server can list its models and still be unable to run them.
        return await self.retrying(send, retry, counts=body is not None)

    def _stop_condition(self) -> Callable[[RetryCallState], bool]:
        """Make the stop condition of one request. It also tells the throttle and the user of each failure."""
        successes, lone_failures = self.successes, 0

        def stop(state: RetryCallState) -> bool:
            nonlocal successes, lone_failures
            if self._is_stopping():  # A run that has reached a stop rule does not wait out an outage.
                raise Stop
            failure, sleep = _failure_of(state), state.upcoming_sleep
            failure.reason = self.connection.redacted(failure.reason)
            served, successes = self.successes - successes, self.successes
            patience = self._api.outage_seconds if successes else 0
            if sleep > max(_MAX_WAIT_SECONDS, patience):
                return True
            if failure.kind is Kind.QUEUED:
                self._throttle.queued(served, self._api.timeout_seconds)
            elif failure.kind is Kind.RATE_LIMIT or (failure.billable and patience and self._outage.seconds > 1):
                self._throttle.limited(sleep)  # Probes that may be billed must be few.
            if served and failure.kind is not Kind.RATE_LIMIT:
                lone_failures += 1
                if lone_failures > max(_MAX_LONE_FAILURES, self._api.retries):
                    raise Unanswerable(f"{self.url} {failure.reason[:500]}")
            if failure.kind is Kind.QUEUED or (served and failure.kind is Kind.RATE_LIMIT):
                state.attempt_number = 0  # While other requests get through, this one is only waiting for its turn.
            if state.attempt_number > self._api.retries and self._outage.seconds >= patience:
                return True
            self._outage.report(failure, patience)
            return False

        return stop

    def _remedy(self, failure: Failure) -> str:
        if failure.status in (401, 403):
            if self._api.key_env:
                return f"Check the key in {self._api.key_env}."
            return "It was sent no key. Name the variable that holds one in `key_env`, as in --set api.key_env=NAME."
        if failure.status == 402 or ACCOUNT_FAULT.search(failure.reason):
            return "The fault is with the account. Mend it with the provider, then repeat the command to resume."
        if failure.kind is Kind.REJECTED:
            return "Check --model and --api-base." if failure.status == 404 else "Mend that, then repeat the command."
        if failure.kind is Kind.GARBLED and not self.successes:
            return "Does --api-base need /v1 at its end?"
        return "When it works again, repeat the command to resume."


def _failure_of(state: RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure


def _wait_seconds(state: RetryCallState) -> float:
    """Wait as long as the server asks, or else back off exponentially with jitter."""
    return _failure_of(state).retry_after or _BACKOFF(state) * random.uniform(0.75, 1.25)
