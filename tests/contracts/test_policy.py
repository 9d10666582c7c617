"""What every `Policy` does, and with it every `Provider`."""

from contextlib import ExitStack
from functools import partial

import pytest

import skerry
from support.apis import reply
from support.hosted import Hosted, script
from support.server import chat, rewrite
from support.tinker_server import TinkerServer
from support.vllm_server import FakeVllm

APIS = {
    "scripted": (lambda text, usage, is_cut: chat(text, usage=usage, finish="length" if is_cut else "stop")),
    "openai:gpt-6.1-terra": lambda text, usage, is_cut: partial(
        reply, text=text, usage=(*usage, 0, 0), reason="max_output_tokens" if is_cut else None
    ),
    "anthropic:claude-sonnet-5-5": lambda text, usage, is_cut: partial(
        reply, text=text, usage=(*usage, 0, 0), reason="max_tokens" if is_cut else "end_turn"
    ),
}
TRAINABLE = ["local", "vllm", "tinker"]


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("model", APIS)
def test_a_provider_reads_the_text_the_tokens_and_whether_the_reply_was_cut_off(server, model, is_cut):
    script(server, APIS[model]("héllo\n  wörld", (70, 9), is_cut))
    (answer,) = Hosted(server, model, sampling={"max_tokens": 4096}).ask()
    assert (answer.text, answer.truncated) == ("héllo\n  wörld", is_cut)
    assert (answer.input_tokens, answer.output_tokens) == (70, 9)


@pytest.fixture
def settings(kind, server, request):
    with ExitStack() as stack:
        if kind in APIS:
            script(server, APIS[kind](rewrite(1), (70, 9), False))
            yield {"model": kind, "api_base": server.url}
        elif kind == "function":
            yield {"model": lambda messages: rewrite(1)}
        else:
            model = request.getfixturevalue("tiny_model")
            if kind == "vllm":
                yield {"vllm": {"servers": [stack.enter_context(FakeVllm(model)).url]}}
            elif kind == "tinker":
                yield {"model": f"tinker:{model}", "api_base": stack.enter_context(TinkerServer(model)).url}
            else:
                yield {"model": model}


@pytest.mark.parametrize("kind", ["function", *APIS, *TRAINABLE])
def test_a_policy_fills_each_group_and_a_trainable_one_tells_what_it_sampled(kind, settings, problem, out):
    attempts, sampling = [], {"group_size": 3, **({"max_tokens": 8} if kind in TRAINABLE else {})}
    usual = {"quiet": True, "workers": 1, "concurrency": 1, "edits": {"constants": 0, "expression": 0}}
    skerry.run(problem, out, samples=7, sampling=sampling, callbacks=[attempts.append], **usual, **settings)
    assert [attempt.proposal.number for attempt in attempts] == [1, 1, 1, 2, 2, 2, 3]
    for attempt in attempts:
        assert attempt.reply.startswith(attempt.proposal.prompt.prefill)
        tokens = attempt.completion.tokens
        assert bool(tokens) == (kind in TRAINABLE)
        if tokens:
            assert tokens.prompt and 0 < len(tokens.reply) == len(tokens.logprobs) and max(tokens.logprobs) <= 0
