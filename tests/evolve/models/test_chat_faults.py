"""The chat policy against servers that stream, fail, refuse and miscount."""

import asyncio
import json
import threading
import time
from itertools import chain, repeat

import pytest

from skerry.evolve.config.model_settings import Api, Sampling
from skerry.evolve.errors import BudgetSpent, SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http import endpoint
from skerry.evolve.models.http.connection import proxy_for
from skerry.evolve.models.policy import HostedPolicy
from skerry.evolve.models.routes import Route
from skerry.evolve.types import Prompt, Proposal
from support.server import Answer, Server, chat, error, event, reserved_port, rewrite, stream

GOOD, DONE = chat("good"), "data: [DONE]\n\n"
USAGE = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
REPLY_COST, WORST_COST = 5, 100


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(endpoint, "_BACKOFF", lambda _: 0.005)


class Client:
    """A policy whose replies cost 1 a token, with a record of what it says, shows and stores."""

    def __init__(self, server, *answers, cap=None, **api):
        if answers:
            script = chain(answers, repeat(answers[-1]))
            server.respond = lambda _: next(script)
        self.url, self.api = server.url, Api(input_price=0, output_price=1e6, **api)
        self.said, self.waits, self.saved = [], [], []
        self.costs = CostTracker({}, lambda _, usage, reserved: self.saved.append((usage.cost, reserved)), cap)

    def run(self, work):
        async def main():
            wait = lambda _, reason: self.waits.append(reason)  # noqa: E731
            client = endpoint.Endpoint(self.url, self.api, say=self.said.append, wait=wait)
            route = Route("api", "m", self.url, self.api)
            policy = HostedPolicy(client, route, Sampling(max_tokens=WORST_COST), self.costs, self.said.append)
            self.said.clear()
            try:
                return await work(lambda text="u", n=1: policy.sample(Proposal("o", 0, (), Prompt("s", text), "m"), n))
            finally:
                await client.close()

        return asyncio.run(main())

    def ask(self, times=1, *arguments):
        async def in_turn(sample):
            return [reply for _ in range(times) for reply in await sample(*arguments)]

        return self.run(in_turn)

    @property
    def cost(self):
        return self.costs.usage["m"].cost


def test_a_stream_is_assembled_wherever_its_bytes_are_split(server):
    events = [event(reasoning="hm"), event("b", index=1), event("é"), event("!", "stop"), event("", "length", 1), USAGE]
    text = ": waiting\r\n\r\n" + "".join(f"data:{json.dumps(one, ensure_ascii=False)}\r\n\r\n" for one in events) + DONE
    client = Client(server, stream(*(bytes([byte]) for byte in text.encode())))
    replies = client.ask(1, "u", 2)
    assert [(reply.text, reply.truncated) for reply in replies] == [("<think>hm</think>\né!", False), ("b", True)]
    assert client.cost == REPLY_COST


def test_plain_json_is_read_whatever_its_content_type(server):
    assert Client(server, stream("\n \n", json.dumps(GOOD.body, indent=2))).ask()[0].text == "good"


def test_a_server_may_never_give_a_finish_reason(server):
    assert Client(server, stream(event("good"), DONE)).ask()[0].text == "good"


def test_the_timeout_counts_from_the_last_byte(server):
    slow = stream(*[event("a"), lambda: time.sleep(0.15)] * 8, event("", "stop"))
    assert Client(server, slow, timeout_seconds=0.9, retries=0).ask()[0].text == "a" * 8


@pytest.mark.parametrize(
    ("field", "complaint", "left"),
    [("stream_options", "Unknown field: stream_options", {"stream"}), ("stream", "Streaming is not supported", set())],
)
def test_streaming_fields_are_dropped_if_refused(server, field, complaint, left):
    server.respond = lambda request: error(400, complaint) if field in request.body else GOOD
    Client(server).ask(2)
    assert (len(server.requests), set(server.requests[-1].body) & {"stream", "stream_options"}) == (3, left)


@pytest.mark.parametrize(
    ("failure", "billed"),
    [
        (Answer({"error": {"code": 502, "message": "upstream"}}), False),
        (Answer([{"error": {"code": "429"}}]), False),
        (Answer({"choices": [{"error": {"code": 502}, "message": {"content": "half"}}]}), True),
        (stream(event(""), {"error": "overloaded"}), False),
        (stream(event("half"), {"error": {"code": "server_error"}}), True),
        (stream(event("half")), True),
        (stream(event("half"), None), True),
        (stream(event("half"), DONE), True),
        (stream('error: {"code": 500}\n\n'), False),
        (stream(event("half"), "data: {broken\n\n", event("", "stop")), True),
        (stream('{"choices": [', None), True),
        (Answer(""), False),
        (Answer("\n \n"), True),
        (Answer("<html>Back soon</html>"), False),
        (Answer({}), False),
        (error(503, "down"), False),
    ],
)
def test_a_failure_is_shown_retried_and_counted_if_it_may_be_billed(server, failure, billed):
    client = Client(server, GOOD, failure, GOOD, retries=0, cap=1000)
    assert [reply.text for reply in client.ask(2)] == ["good", "good"]
    assert (client.cost, len(client.said), client.waits[1:]) == (2 * REPLY_COST + billed * WORST_COST, 1, [""])


def test_an_error_inside_a_200_can_be_final(server):
    with pytest.raises(SkerryError, match=r"answered 402.*credits"):
        Client(server, GOOD, Answer({"error": {"code": 402, "message": "no credits"}})).ask(2)


def test_an_outage_is_said_once_and_leaves_the_cap_alone(server):
    client = Client(server, GOOD, *[error(503, "down"), error(429, "busy")] * 10, GOOD, cap=110)
    assert len(client.ask(2)) == 2
    assert (client.cost, len(client.said), client.waits[-1]) == (2 * REPLY_COST, 1, "")


def test_an_outage_ends_the_run_after_its_time(server):
    with pytest.raises(SkerryError, match="answered 503"):
        Client(server, GOOD, error(503, "down"), outage_seconds=0.2).ask(2)


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [(error(503, "x"), "503", 6), (Answer("<html>"), "/v1", 1), (error(400, "x"), "400", 1)],
)
def test_a_server_that_has_never_worked_is_not_waited_for(server, answer, message, tries):
    with pytest.raises(SkerryError, match=message):
        Client(server, answer).ask()
    assert len(server.requests) == tries


def test_a_failed_connection_costs_nothing(server):
    client = Client(server, cap=100)
    with reserved_port() as closed, pytest.raises(SkerryError, match="cannot be reached"):
        client.url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        client.ask()
    assert client.cost == 0


def test_a_server_that_takes_one_request_at_a_time_gets_fewer(server):
    turn = threading.Lock()

    def respond(_):
        with turn:
            time.sleep(0.15)
        return GOOD

    server.respond = respond
    client = Client(server, timeout_seconds=0.5, retries=0)
    replies = client.run(lambda sample: asyncio.gather(*(sample() for _ in range(8))))
    assert [reply.text for (reply,) in replies] == ["good"] * 8
    assert len(server.requests) < 24


def test_a_prompt_that_always_fails_while_others_work_is_refused(server):
    async def beside_others(sample):
        failing = asyncio.create_task(sample("bad"))
        while not failing.done():
            await sample()
        return failing.result()

    server.respond = lambda request: error(500, "crashed") if request.prompt == "bad" else GOOD
    assert "crashed" in Client(server).run(beside_others)[0].provider_fault


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (error(400, "blocked by the content management policy of our system"), "policy"),
        (Answer({"error": {"code": "invalid_prompt"}}, 400), "invalid_prompt"),
        (error(400, "Could not finish the message because max_tokens or model output limit was reached."), "limit"),
        (error(403, "Your input was flagged"), "flagged"),
        (stream({"error": {"code": "content_filter"}}), "content_filter"),
        (chat(None, refusal="I cannot"), "I cannot"),
        (chat(None, reasoning_content="Let me think."), "reasoning_content"),
    ],
)
def test_a_refusal_is_a_sample_with_its_cause(server, answer, cause):
    refused, good = Client(server, answer, GOOD).ask(2)
    assert (cause in refused.provider_fault, refused.truncated, good.text) == (True, False, "good")
    assert server.requests[0].body == server.requests[1].body


def test_any_bad_request_is_a_refusal_once_the_model_has_answered(server):
    replies = Client(server, GOOD, error(422, "our system closed the stream"), GOOD).ask(3)
    assert [bool(reply.provider_fault) for reply in replies] == [False, True, False]
    assert server.requests[0].body == server.requests[2].body


@pytest.mark.parametrize("finish", ["abort", "content_filter", "error", "insufficient_system_resource", "length"])
def test_a_reply_that_was_cut_off_is_truncated(server, finish):
    (reply,) = Client(server, chat("half", finish=finish)).ask()
    assert (reply.text, reply.truncated, finish in reply.provider_fault) == ("half", True, finish != "length")


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (chat([{"type": "text", "text": "b"}, {"type": "reasoning", "text": "a"}]), "<think>a</think>\nb"),
        (chat(None, reasoning_content=rewrite(1)), rewrite(1)),
    ],
)
def test_the_answer_is_told_from_the_reasoning(server, answer, text):
    assert Client(server, answer).ask()[0].text == text


@pytest.mark.parametrize(
    "piece", [f"data: {json.dumps(event('x' * 50_000))}\n\n", "x" * 50_000], ids=["events", "line"]
)
def test_reading_stops_at_the_size_limit(server, piece):
    client = Client(server, stream(*[piece] * 400))
    (reply,) = client.ask()
    assert (reply.truncated, len(reply.text) <= 1_000_000, client.cost) == (True, True, WORST_COST)


@pytest.mark.parametrize(("tokens", "cached", "warnings"), [(4096, 0, 1), (7000, 0, 0), (10, 0, 0), (512, 6400, 0)])
def test_a_prompt_that_was_cut_is_noticed_once(server, tokens, cached, warnings):
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": cached}}
    client = Client(server, Answer(GOOD.body | {"usage": usage}))
    client.ask(2, "word " * 5000)
    assert ["OLLAMA_CONTEXT_LENGTH" in line for line in client.said] == [True] * warnings


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": None, "completion_tokens": None}, {"prompt_tokens": 10}])
def test_unknown_usage_costs_the_most_that_it_could(server, usage):
    client = Client(server, Answer(GOOD.body | {"usage": usage}), cap=250)
    with pytest.raises(BudgetSpent):
        client.ask(3)
    assert (client.cost, len(server.requests)) == (2 * WORST_COST, 2)


def test_a_whole_reply_is_kept_if_the_stream_breaks_before_its_usage(server):
    client = Client(server, stream(event("whole", "stop"), lambda: time.sleep(0.1), None))
    assert (client.ask()[0].text, client.cost) == ("whole", WORST_COST)


def test_a_request_is_reserved_before_it_is_sent_and_counted_if_it_is_cancelled(server):
    client, seen = Client(server, cap=1000), []
    server.respond = lambda _: seen.append(client.saved[-1]) or time.sleep(1) or GOOD

    async def cancel(sample):
        task = asyncio.create_task(sample())
        while not seen:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    client.run(cancel)
    assert (seen, client.saved[-1]) == ([(0, WORST_COST)], (WORST_COST, 0))


def test_only_other_hosts_use_a_proxy(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", address := proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "near.invalid")
        Client(server, GOOD).ask()
        assert not proxy.requests
        client = Client(proxy, GOOD)
        client.url = "http://far.invalid/v1"
        client.ask()
        assert proxy.requests[0].path == "http://far.invalid/v1/chat/completions"
    hosts = ["localhost:1", "[::1]:1", "127.0.0.2", "near.invalid", "far.invalid"]
    assert [proxy_for(f"http://{host}/v1") for host in hosts] == [None, None, None, None, address]
