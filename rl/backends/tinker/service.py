"""A session with a Tinker server. The SDK's calls get the hosted client's rules for outages, and the cost cap."""

import asyncio
import logging
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import tinker

from skerry.evolve.config.services import SERVICES, TINKER
from skerry.evolve.errors import InputError, SkerryError, dollars
from skerry.evolve.models.cost import Bill
from skerry.evolve.models.hosted import Opener
from skerry.evolve.models.http.endpoint import Endpoint, Retry
from skerry.evolve.models.http.failures import Failure, Kind, Refused, status_failure
from skerry.evolve.models.prices import FREE
from skerry.evolve.models.routes import Route
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.usage import Usage

# Without a key of ours, the SDK would send one that it finds on this machine. It also insists on this prefix.
_NO_KEY = "tml-none"
_PROBE_SECONDS, _CLOSE_SECONDS = 10, 3
_REMEDIES = {
    r"expired|(session|model)\b.{0,80}\b(not found|not loaded|finished|unloaded)": (
        "The server has ended this session. Repeat the command to go on from the last saved version."
    ),
    "maximum number of LoRA adapters": (
        "SkyRL frees an adapter 5 minutes after its run has ended. Wait for that, or raise its max_lora_adapters."
    ),
}
IS_CURRENT_SDK = hasattr(tinker.TrainingClient, "save_weights_external")

Request = Callable[[], Any]


class Service:
    """Runs the SDK's calls. They return values or futures by the SDK's version, and `call` waits for either."""

    def __init__(self, route: Route, opener: Opener) -> None:
        self.route, self.costs = route, opener.costs
        self.price = (route.price() if self.costs.cap is None else route.required_price()) or FREE
        self.is_paid = route.price() != FREE
        self._opener, self._key = opener, route.key() or _NO_KEY
        # A server that passes its health check may still fail every request, so each has its own count of outages.
        self._requests, self._health = self._endpoint(), self._endpoint()
        self._warnings = _Warnings(opener.say)
        self.client: Any = None

    async def open(self) -> None:
        """Connect, and end the session when the opener's stack closes."""
        os.environ["TINKER_TELEMETRY"] = "0"
        self._warnings.attach()
        self._opener.stack.callback(self._warnings.detach)
        await self.wait_until_healthy()
        if IS_CURRENT_SDK and self.route.url != SERVICES[TINKER].url and await self._needs_older_sdk():
            raise InputError(
                f"{self.route.url} cannot restore a checkpoint for this version of Tinker's SDK, so a run could not "
                "be resumed or exported. SkyRL needs an older one: pip install 'tinker<0.28'"
            )
        self.client = await self.call(partial(tinker.ServiceClient, base_url=self.route.url, api_key=self._key))
        self._opener.stack.push_async_callback(self._close)

    def describe(self) -> str:
        """What the server gets and charges."""
        key = f"It gets the key in {self.route.api.key_env}." if self._key != _NO_KEY else "It gets no key."
        if self.price == FREE:
            return f"{key} {'Its price is unknown' if self.is_paid else 'It counts as free'}."
        prefill, sampled, trained = map(dollars, (self.price.base.input, self.price.base.output, self.price.train))
        return f"{key} A million tokens cost {prefill} to prefill, {sampled} to sample and {trained} to train on."

    async def rest(self) -> Any:
        """The SDK's client for checkpoints."""
        if IS_CURRENT_SDK:
            return await self.call(partial(tinker.RestClient, base_url=self.route.url, api_key=self._key))
        return await self.call(self.client.create_rest_client)

    async def call(self, request: Request, retry: Retry = "all") -> Any:
        """The result of a request that costs nothing."""
        return await self._retrying(partial(self._once, request), retry)

    async def billed(
        self, account: str, request: Request, most: Usage, usage_of: Callable[[Any], Usage], retry: Retry = "all"
    ) -> tuple[Any, Usage]:
        """The result of a request that takes at `most` this, and what it took."""

        async def send() -> tuple[Any, Usage]:
            async with self._reserving(account, most.cost) as bill:
                began, result = time.monotonic(), await self._once(request)
                bill.usage = usage_of(result)._replace(seconds=time.monotonic() - began)
            return result, bill.usage

        result, usage = await self._retrying(send, retry)
        return result, usage

    async def wait_until_healthy(self) -> None:
        """Wait out an outage, and tell the user of it. The SDK would wait in silence, and for a result without end."""
        with suppress(Refused):  # A server that refuses the check is at least there.
            await self._health.retrying(partial(self._health.connection.send, "/api/v1/healthz", None, lambda _: None))

    async def _needs_older_sdk(self) -> bool:
        """The current SDK restores a checkpoint without naming a model, which SkyRL's schema requires."""
        with suppress(SkerryError, LookupError, TypeError):
            schemas = (await self._health.json("/openapi.json", retry="none"))["components"]["schemas"]
            return "model_id" in schemas["LoadWeightsRequest"]["required"]
        return False

    @asynccontextmanager
    async def _reserving(self, account: str, cost: float) -> AsyncIterator[Bill]:
        async with self.costs.reserving(account, (lambda: cost) if cost else None) as bill:
            try:
                yield bill
            except Failure as failure:
                if not failure.billable:
                    bill.usage = Usage()
                raise

    async def _retrying(self, send: Callable[[], Any], retry: Retry) -> Any:
        try:
            return await self._requests.retrying(send, retry)
        except SkerryError as error:
            reason, status = str(error).partition("\n")[0], getattr(error, "status", 0)
            for pattern, remedy in _REMEDIES.items():
                if re.search(pattern, reason, re.I) and status not in (401, 403):
                    raise Refused(f"{reason}\n{remedy}", status, reason) from None
            raise

    async def _once(self, request: Request) -> Any:
        answer = asyncio.create_task(_result_of(request))
        try:
            while not (await asyncio.wait([answer], timeout=_PROBE_SECONDS))[0]:
                await self.wait_until_healthy()
            return answer.result()
        finally:
            answer.cancel()

    def _endpoint(self) -> Endpoint:
        opener = self._opener
        endpoint = Endpoint(
            self.route.url,
            self.route.api,
            key=self._key,
            headers=lambda key: {"X-API-Key": key},
            say=opener.say,
            wait=opener.wait,
            is_stopping=opener.is_stopping,
        )
        opener.stack.push_async_callback(endpoint.close)
        return endpoint

    async def _close(self) -> None:
        with suppress(Failure, TimeoutError):  # A session that is not closed ends once its heartbeats stop.
            await asyncio.wait_for(_result_of(partial(self.client.close, "success")), _CLOSE_SECONDS)


async def _result_of(request: Request) -> Any:
    try:
        result = await call_off_loop(request)
        return await asyncio.wrap_future(result) if isinstance(result, Future) else result
    except Exception as error:
        raise _as_failure(error) from None


def _as_failure(error: Exception) -> Failure:
    # The SDK wraps an error status in a ValueError if it came while a result was awaited.
    for cause in (error, error.__cause__):
        if isinstance(cause, tinker.APIStatusError):
            return status_failure(cause.status_code, cause.message, cause.response.headers)
    if isinstance(error, tinker.APIConnectionError):
        return Failure(Kind.CONNECTION, f"cannot be reached: {error}", billable=True)
    reason = f"failed: {str(error).partition(' for self.request_id')[0]}"
    is_final = not isinstance(error, tinker.RequestFailedError) or error.category != "server"
    return Failure(Kind.REJECTED if is_final else Kind.SERVER_ERROR, reason, billable=True)


class _Warnings(logging.Handler):
    """Says each of the SDK's warnings once, such as that the account has no credit. Its errors come as exceptions."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._say, self._loop, self._said = say, asyncio.get_running_loop(), set[str]()
        self._logger = logging.getLogger("tinker")

    def attach(self) -> None:
        self._logger.addHandler(self)

    def detach(self) -> None:
        """A late message, as of a session that could not be closed, is of no use to anyone."""
        self._logger.removeHandler(self)
        self._logger.handlers = self._logger.handlers or [logging.NullHandler()]

    def emit(self, record: logging.LogRecord) -> None:
        place = f"{record.pathname}:{record.lineno}"
        if record.levelno == logging.WARNING and place not in self._said:
            self._said.add(place)
            self._loop.call_soon_threadsafe(self._say, f"Tinker: {record.getMessage()}")
