"""HTTP connections to one server, over which a request is tried once."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from skerry.evolve.errors import InputError
from skerry.evolve.models.http.failures import Failure, Kind, status_failure
from skerry.evolve.models.http.hosts import is_loopback

_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.5
_MAX_ERROR_BYTES = 65536
_MIN_SECRET_LENGTH = 8  # A placeholder such as "x" or "EMPTY" is also ordinary text.
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Connection:
    """A pool of connections that are kept alive. A try fails when no byte has come for `timeout` seconds."""

    def __init__(self, url: str, key: str, headers: Mapping[str, str], timeout: float) -> None:
        self._url, self._key, self._headers, self._timeout = url, key, headers, timeout
        self._proxy, self._origin = proxy_for(url), URL(url).origin()
        self._chunks = 0
        # A context of our own reads SSL_CERT_FILE as it is now, and not as it was when aiohttp was imported.
        context = ssl.create_default_context() if url.startswith("https") else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=context),
            headers={"Content-Type": "application/json"},
            middlewares=[self._with_key],
            timeout=aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, 0.9 * timeout)),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        """Release the connections. No request can be sent afterwards."""
        await self._session.close()

    def redacted(self, text: str) -> str:
        """Take the API key out of a text that the server sent."""
        return text.replace(self._key, "[key]") if len(self._key) >= _MIN_SECRET_LENGTH else text

    async def send(self, path: str, data: bytes | None, receive: Callable[[bytes], bool | None]) -> Mapping[str, str]:
        """Send a GET, or a POST if there is data, and pass the answer to `receive` until it returns True.

        It returns the answer's headers. An error status, a timeout or a broken connection raises Failure.
        """
        method, url = "GET" if data is None else "POST", self._url + path if path.startswith("/") else path
        chunks_seen, started, clock = self._chunks, False, asyncio.get_running_loop().time
        try:
            async with (
                asyncio.timeout(self._timeout) as deadline,
                self._session.request(method, url, data=data, proxy=self._proxy) as response,
            ):
                deadline.reschedule(clock() + self._timeout)
                if response.status >= 300:
                    raise status_failure(response.status, self.redacted(await _error_body(response)), response.headers)
                async for chunk in response.content.iter_any():
                    deadline.reschedule(clock() + self._timeout)
                    self._chunks += 1
                    chunks_seen, started = self._chunks, True
                    if receive(chunk):
                        break
                if not response.content.is_eof():  # A connection is reused only once its answer has ended.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(response.content.wait_eof(), _DRAIN_SECONDS)
                return response.headers
        except (aiohttp.ClientError, OSError) as error:
            silent, others_served = deadline.expired(), self._chunks > chunks_seen
            # The whole text of a response error names the proxy with its password.
            cause = f"it sent nothing for {self._timeout:g} s" if silent else getattr(error, "message", error)
            kind = Kind.QUEUED if silent and others_served else Kind.CONNECTION
            reason = f"{'broke off its answer' if started else 'cannot be reached'}: {self.redacted(str(cause))}"
            raise Failure(kind, reason, billable=not isinstance(error, _NEVER_SENT)) from None

    async def _with_key(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """This runs for each step of a redirection, so that the key never follows one to another server."""
        if request.url.origin() == self._origin:
            request.headers.update(self._headers)
        return await send(request)


def bearer(key: str) -> dict[str, str]:
    """The usual header for a key. Some servers that check no key still want one."""
    return {"Authorization": f"Bearer {key or 'none'}"}


def proxy_for(url: str) -> str | None:
    """Find the proxy that the environment names for a URL. Loopback never has one."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    if proxy.startswith("socks"):
        raise InputError(f"A SOCKS proxy is not supported. Set {parts.scheme}_proxy to an HTTP proxy, or use no_proxy.")
    return proxy if "://" in proxy else f"http://{proxy}"


async def _error_body(response: aiohttp.ClientResponse) -> str:
    body = b""
    with suppress(aiohttp.ClientError):  # The status stands even if its explanation is cut off.
        while chunk := await response.content.read(_MAX_ERROR_BYTES - len(body)):
            body += chunk
    return body.decode(errors="replace")
