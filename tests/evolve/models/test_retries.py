import asyncio
import time

import pytest

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import SkerryError
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.models.http.failures import Refused
from support.server import Answer, error

DONE = Answer("done")


def post(server, *, api, **options):
    async def once():
        endpoint = Endpoint(server.url, api)
        try:
            return await endpoint.text("/work", {}, **options)
        finally:
            await endpoint.close()

    return asyncio.run(once())


@pytest.mark.parametrize(
    ("status", "retry", "tries", "kind"),
    [(503, "all", 3, SkerryError), (429, "all", 3, SkerryError), (400, "all", 1, Refused),
     (503, "connection", 1, Refused), (503, "none", 1, Refused)],
)  # fmt: skip
def test_only_transient_errors_are_retried_and_only_so_often(server, status, retry, tries, kind):
    server.respond = lambda _: error(status, "no", retry_after_ms=1)
    with pytest.raises(SkerryError, match=f"answered {status}") as failure:
        post(server, api=Api(retries=2), retry=retry)
    assert (failure.type, len(server.requests)) == (kind, tries)


def test_a_wait_of_an_hour_stops_the_run_at_once(server):
    server.respond = lambda _: error(503, "come back later", Retry_After=3600)
    with pytest.raises(SkerryError, match="come back later"):
        post(server, api=Api(retries=2))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("retry", "tries"), [("connection", 2), ("none", 1)])
def test_a_timeout_is_retried_as_a_failed_connection(server, retry, tries):
    server.respond = lambda _: time.sleep(1) or DONE
    with pytest.raises(SkerryError, match="cannot be reached"):
        post(server, api=Api(retries=1, timeout_seconds=0.3), retry=retry)
    assert len(server.requests) == tries


def test_a_rate_limit_uses_up_no_retries_while_other_requests_succeed(server):
    async def wait_for_turn():
        endpoint, loop = Endpoint(server.url, Api(retries=1, outage_seconds=0)), asyncio.get_running_loop()

        def respond(_):
            if len(server.requests) == 1:
                return error(503, "down", retry_after_ms=1)  # This takes the only retry.
            if len(server.requests) > 2:
                return DONE
            asyncio.run_coroutine_threadsafe(endpoint.text("/other", {}), loop).result(10)
            return error(429, "busy", retry_after_ms=1)

        server.respond = respond
        try:
            return await endpoint.text("/work", {})
        finally:
            await endpoint.close()

    assert asyncio.run(wait_for_turn()) == "done"
