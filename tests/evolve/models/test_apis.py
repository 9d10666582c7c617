"""The Responses and Messages APIs, against the makers' SDKs and scripted servers."""

import typing
from functools import partial

import anthropic
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from skerry import SkerryError
from skerry.evolve.errors import InputError, PromptTooLong
from skerry.evolve.models.http import endpoint
from skerry.evolve.types import Prompt
from support.apis import message_events, named_events, reply, response_document, response_events
from support.hosted import PROMPT, Hosted, script
from support.server import Answer, chat, error, rewrite, stream
from support.tools import search, write_problem

OPENAI, ANTHROPIC = "openai:gpt-6.1-terra", "anthropic:claude-sonnet-5-5"
GOOD = partial(reply, text="good")
both = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(endpoint, "_BACKOFF", lambda _: 0.005)


def conforms(value, kind):
    """Whether a value has an SDK's type, with no key that the SDK does not know."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__total__"):
        fields = typing.get_type_hints(kind, include_extras=True)
        required = {name for name, one in fields.items() if typing.get_origin(one) is typing.Required}
        is_table = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return is_table and all(conforms(one, fields[name]) for name, one in value.items())
    if origin is typing.Literal:
        return value in arguments
    if origin in (typing.Union, typing.Required, typing.Annotated, type(int | str)):
        return any(conforms(value, one) for one in arguments[: 1 if origin is typing.Annotated else None])
    if len(arguments) == 1:
        return isinstance(value, list) and all(conforms(one, arguments[0]) for one in value)
    return isinstance(kind, type) and isinstance(value, kind)


@pytest.mark.parametrize("prompt", [PROMPT, Prompt(user="Alone."), Prompt("s", "u", "```python\ndef f(")])
@pytest.mark.parametrize(
    ("model", "kind"), [(OPENAI, ResponseCreateParamsStreaming), (ANTHROPIC, MessageCreateParamsStreaming)]
)
def test_a_request_has_the_sdks_type(server, model, kind, prompt):
    script(server, GOOD)
    Hosted(server, model, api={"body": {"reasoning_effort": "low", "max_completion_tokens": 40_000}}).ask(1, prompt)
    (request,) = server.requests
    assert conforms(request.body, kind) and not conforms(request.body | {"n": 2}, kind)
    assert request.prompt.startswith(prompt.user) and request.prompt.endswith(prompt.prefill)
    assert 40_000 in request.body.values() and {"effort": "low"} in request.body.values()


def test_the_sdks_call_the_same_routes_and_read_the_same_replies(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-anthropic")
    script(server, GOOD)
    with openai.OpenAI(base_url=server.url) as client:
        assert client.responses.create(model="m", input="u").output_text == Hosted(server, OPENAI).ask()[0].text
    with (
        anthropic.Anthropic(base_url=server.url.removesuffix("/v1")) as client,
        client.messages.stream(model="m", max_tokens=9, messages=[{"role": "user", "content": "u"}]) as events,
    ):
        assert events.get_final_text() == Hosted(server, ANTHROPIC, api_base=str(client.base_url)).ask()[0].text
    seen = [(request.path, request.key, request.headers["anthropic-version"]) for request in server.requests]
    assert seen[::2] == seen[1::2] and seen[1][1] != seen[3][1]


@pytest.mark.parametrize("body", [{}, {"stream": False}])
@pytest.mark.parametrize(("model", "rates"), [(OPENAI, (1, 5, 0.05, 1.25)), (ANTHROPIC, (2, 10, 0.1, 2.5))])
def test_thoughts_are_kept_apart_and_the_cache_is_billed(server, model, rates, body):
    script(server, partial(reply, text="good", thoughts="hm", usage=(1000, 100, 600, 300)))
    client = Hosted(server, model, api={"body": body})
    assert client.ask()[0].text == "<think>hm</think>\ngood"
    assert (client.usage.input_tokens, client.usage.cached_tokens) == (1000, 600)
    cost = sum(tokens * rate for tokens, rate in zip((100, 100, 600, 300), rates, strict=True)) / 1e6
    assert client.usage.cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        (OPENAI, "prompt_cache_breakpoint"),
        (ANTHROPIC, "cache_control"),
        ("openrouter:anthropic/claude-sonnet-5.5", "cache_control"),
    ],
)
def test_stable_text_is_marked_for_the_cache_unless_that_is_refused(server, model, mark):
    script(server, error(400, f"Unknown parameter: 'content[0].{mark}'"), chat("good") if "router" in model else GOOD)
    Hosted(server, model).ask(2)
    parts = (server.requests[0].body.get("input") or server.requests[0].body["messages"])[-1]["content"]
    assert [part["text"] for part in parts if mark in part] == ["The task.\n", "The parent.\n"]
    assert [mark in str(request.body) for request in server.requests] == [True, False, False]
    assert {request.prompt for request in server.requests} == {PROMPT.user}


@pytest.mark.parametrize(("model", "reason"), [(OPENAI, "max_output_tokens"), (ANTHROPIC, "max_tokens")])
def test_a_reply_that_fills_its_room_doubles_it(server, model, reason):
    script(server, partial(reply, text="half", reason=reason))
    assert [(one.truncated, one.provider_fault) for one in Hosted(server, model).ask(4)] == [(True, "")] * 4
    assert [request.body[reason] for request in server.requests] == [32_000, 64_000, 128_000, 128_000]


@pytest.mark.parametrize(("model", "reason"), [(OPENAI, "content_filter"), (ANTHROPIC, "refusal")])
def test_a_refusal_is_the_providers_fault(server, model, reason):
    script(server, partial(reply, text="half", reason=reason))
    assert reason in Hosted(server, model).ask()[0].provider_fault


def failed(code):
    response = response_document("", status="failed", error={"code": code, "message": "no"}, usage=(0, 0, 0, 0))
    return named_events([{"type": "response.failed", "response": response}])


@pytest.mark.parametrize(
    ("model", "events", "billed"),
    [
        (OPENAI, failed("server_error"), False),
        (OPENAI, failed("rate_limit_exceeded"), False),
        (OPENAI, named_events([{"type": "error", "code": "server_error", "message": "no"}]), False),
        (OPENAI, response_events("half")[:-1], True),
        (ANTHROPIC, named_events([{"type": "error", "error": {"type": "overloaded_error"}}]), False),
        (ANTHROPIC, [*message_events("half")[:-2], None], True),
    ],
)
def test_a_failed_stream_is_retried_and_counted_if_it_may_be_billed(server, model, events, billed):
    script(server, stream(*events), GOOD)
    client = Hosted(server, model)
    assert (client.ask()[0].text, client.usage.cost > 0.1) == ("good", billed)


def test_commentary_is_not_the_answer(server):
    document = response_document("good")
    aside = document["output"][1] | {"phase": "commentary", "content": [{"type": "output_text", "text": "draft"}]}
    script(server, Answer(document | {"output": [aside, document["output"][1]]}))
    assert Hosted(server, OPENAI).ask()[0].text == "<think>draft</think>\ngood"


def test_an_older_claude_thinks_within_a_budget_and_the_oldest_not_at_all(server):
    refusal = error(400, "thinking: this is not supported on this model")
    script(server, refusal, refusal, GOOD)
    client = Hosted(server, ANTHROPIC)
    client.ask()
    assert [one.body.get("thinking", {}).get("type") for one in server.requests] == ["adaptive", "enabled", None]
    assert "without `thinking`" in client.said[-1]


@pytest.mark.parametrize(("model", "answer"), [(ANTHROPIC, GOOD), ("claude-sonnet-5-5", chat("good"))])
def test_the_limit_is_raised_above_the_users_thinking_budget(server, model, answer):
    refusal = error(400, "`max_tokens` must be greater than `thinking.budget_tokens`")
    script(server, refusal, answer, refusal)
    body = {"thinking": {"type": "enabled", "budget_tokens": 50_000}}
    Hosted(server, model, api={"body": body}).ask()
    assert server.requests[1].body.items() >= (body | {"max_tokens": 64_000}).items()
    with pytest.raises(SkerryError, match="budget_tokens"):
        Hosted(server, model, api={"body": body}, sampling={"max_tokens": 1000}).ask()


def test_a_field_of_the_users_is_never_dropped_in_silence(server):
    script(server, error(400, "`temperature` may only be set to 1 when thinking is enabled"), GOOD)
    client = Hosted(server, ANTHROPIC, sampling={"temperature": 0.5})
    client.ask(2)
    assert ["`temperature`" in line for line in client.said].count(True) == 1
    assert "thinking" in server.requests[-1].body and "temperature" not in server.requests[-1].body


@pytest.mark.parametrize(
    ("refusal", "limit"),
    [
        (error(400, "max_tokens is too large: 32000. gpt-4o-2024-08-06 supports at most 16,384 tokens"), 16_384),
        (error(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"), 8192),
        (error(400, "This model's maximum context length is 32768 tokens. However, you requested 33100"), 16_000),
        (error(429, "Request too large on tokens per min. The input or output tokens must be reduced"), 16_000),
    ],
)
def test_the_room_shrinks_to_what_the_server_allows(server, refusal, limit):
    script(server, refusal, chat("good"))
    Hosted(server, "gpt-4o").ask(2)
    assert [request.body["max_tokens"] for request in server.requests] == [32_000, limit, limit]


def test_a_prompt_that_is_too_large_for_the_rate_limit_is_not_waited_for_and_shortens_no_reply(problem, out, server):
    refusal = error(429, "Request too large for gpt-4o. The input or output tokens must be reduced.")
    script(server, refusal)
    with pytest.raises(PromptTooLong):
        Hosted(server, "gpt-4o").ask(1, Prompt(user="word " * 3000))
    script(server, *[refusal] * 7, chat(rewrite(1)))
    with pytest.raises(InputError, match="context window"):
        search(problem, out, server, model="gpt-4o", samples=1)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Your credit balance is too low to access the Anthropic API."),
        error(400, "You have reached your specified API usage limits."),
        Answer({"error": {"type": "rate_limit_error", "error_code": "enforced_spend_limit_reached"}}, 429),
    ],
)
def test_spent_credit_stops_at_once(server, answer):
    script(server, GOOD, answer)
    with pytest.raises(SkerryError, match="with the account"):
        Hosted(server, ANTHROPIC).ask(2)
    assert len(server.requests) == 2


@both
def test_an_unknown_model_is_met_with_the_servers_nearest_names(server, model):
    server.models = [{"id": name} for name in ("claude-sonnet-5-6", "gpt-6.2-sol", *"abcdefgh")]
    script(server, error(404, "no such model"))
    with pytest.raises(SkerryError, match=f"lists: {model.partition(':')[2][:5]}"):
        Hosted(server, model).ask()


def test_a_model_that_only_the_responses_api_serves_is_asked_there(server):
    script(server, error(404, "This model is only supported in v1/responses and not in v1/chat/completions."), GOOD)
    assert [one.text for one in Hosted(server, "gpt-5.5-pro").ask(2)] == ["good", "good"]
    assert [request.path for request in server.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]


def test_azures_older_url_is_met_with_the_newer(server):
    with pytest.raises(InputError, match=r"https://mine\.openai\.azure\.com/openai/v1"):
        Hosted(server, "m", api_base="https://mine.openai.azure.com/openai/deployments/m?api-version=2024-10-21")


def test_a_model_a_teacher_and_a_judge_each_speak_their_own_api(tmp_path, out, server):
    def respond(request):
        text = rewrite(len(server.requests))
        return chat(text) if request.path.endswith("completions") else reply(request, text)

    server.respond = respond
    problem = write_problem(tmp_path / "p", evaluator="def evaluate(program, llm):\n    return len(llm('x')[:1])\n")
    others = {"teacher": {"name": ANTHROPIC, "cost_ratio": 1}, "judge": {"name": "gemini:gemini-4-hydrogen"}}
    others = {role: table | {"api_base": server.url} for role, table in others.items()}
    status = search(problem, out, server, model=OPENAI, samples=6, **others).status()
    assert {(request.path, request.body["model"]) for request in server.requests} == {
        ("/v1/responses", "gpt-6.1-terra"),
        ("/v1/messages", "claude-sonnet-5-5"),
        ("/v1/chat/completions", "gemini-4-hydrogen"),
    }
    assert status["outcomes"] == {"ok": 6} and all(usage["cost"] > 0 for usage in status["usage"].values())


@both
def test_a_model_behind_a_makers_api_cannot_learn(problem, out, server, model):
    with pytest.raises(InputError, match="--no-rl"):
        search(problem, out, server, model=model, rl=True)
