import subprocess
import threading
import time
from itertools import count

import pytest

import skerry
from skerry import SkerryError
from skerry.evolve.errors import InputError
from support.server import Answer, Climber, Server, chat, error, reserved_port, rewrite
from support.tools import SKERRY, cli, search, traces, wait_until

KEY = "sk-made-up-for-this-test"
PRICES = {"input_price": 1.0, "output_price": 1000.0}


def test_only_what_is_set_is_sent(problem, out, server):
    skerry.run(problem, out, api_base=server.url, samples=1, quiet=True)
    assert set(server.requests[0].body) == {"model", "messages", "stream", "stream_options"}
    assert server.requests[0].body["model"] == "scripted"


def test_refused_fields_are_adapted_once_and_remembered(problem, out, server):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0.7 with this model.",
        "n": "n: must be 1",
    }
    climber = Climber()
    server.respond = lambda request: (
        next((error(400, text) for name, text in complaints.items() if name in request.body), None) or climber(request)
    )
    run = search(
        problem, out, server, samples=8, concurrency=1, sampling={"max_tokens": 99, "temperature": 0.7, "group_size": 4}
    )
    assert (run.status()["outcomes"], len(server.requests)) == ({"ok": 8}, 8 + 3)
    assert server.requests[-1].body["max_completion_tokens"] == 99


def test_a_prompt_that_is_too_long_loses_its_examples(problem, out, server):
    climber = Climber()
    server.respond = lambda request: (
        error(400, "maximum context length is 99 tokens") if len(request.prompt) > 1100 else climber(request)
    )
    run = search(
        problem, out, server, samples=20, concurrency=1, prompt={"examples": 5, "diff": 0}, islands={"count": 1}
    )
    assert run.status()["outcomes"] == {"ok": 20}
    assert 20 < len(server.requests) < 28


@pytest.mark.parametrize("answer", [chat(None), chat(), Answer({"usage": {"prompt_tokens": 10, "total_tokens": 15}})])
def test_an_empty_answer_is_a_failed_attempt_that_is_paid_for(problem, out, server, answer):
    server.respond = lambda _: answer
    status = search(problem, out, server, samples=3).status()
    assert (status["outcomes"], status["usage"]["scripted"]["output_tokens"]) == ({"no_edit": 3}, 15)


def test_reasoning_is_kept_and_never_taken_for_the_answer(problem, out, server):
    answers = iter(
        [
            chat(rewrite(2), reasoning_content=rewrite(1)),
            chat(None, reasoning=rewrite(3), finish="length"),
            chat("\ud800"),
        ]
    )
    server.respond = lambda _: next(answers)
    search(problem, out, server, samples=3, concurrency=1)
    assert [(trace["outcome"], trace["score"]) for trace in traces(out)[1:]] == [
        ("ok", 2),
        ("truncated", None),
        ("no_edit", None),
    ]
    assert "return 1" in traces(out)[1]["reply"]


def test_retry_after_is_honoured_and_brief_outages_pass(problem, out, server):
    answers, times = iter([error(429, "slow down", Retry_After=1), error(503, "busy"), chat(rewrite(1))]), []
    server.respond = lambda _: times.append(time.monotonic()) or next(answers)
    assert search(problem, out, server, samples=1).best()[0].score == 1
    assert len(times) == 3
    assert times[1] - times[0] >= 1


def test_concurrency_backs_off_under_a_rate_limit(problem, out, server):
    room, climber = threading.Semaphore(2), Climber()

    def respond(request):
        if not room.acquire(blocking=False):
            return error(429, "too many at once", retry_after_ms=50)
        time.sleep(0.05)
        room.release()
        return climber(request)

    server.respond = respond
    assert search(problem, out, server, samples=48, concurrency=16).status()["samples"] == 48
    assert len(server.requests) < 2 * 48


@pytest.mark.parametrize(
    ("answer", "message"),
    [(error(401, f"bad key {KEY}"), "OPENAI_API_KEY"), (error(404, "no such model"), "--model"),
     (error(429, "insufficient_quota"), "quota"), (Answer("<html>"), "JSON"), (error(500, "down"), "500")],
)  # fmt: skip
def test_a_lasting_failure_stops_the_run_which_resumes_later(problem, out, server, answer, message, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    calls, climber = count(), Climber()
    server.respond = lambda request: answer if next(calls) == 2 else climber(request)
    with pytest.raises(SkerryError, match=message) as failure:
        search(problem, out, server, samples=5, concurrency=1, api={"retries": 0, "outage_seconds": 0})
    assert (failure.value.exit_status, len(server.requests)) == (1, 3)
    assert KEY not in str(failure.value)
    assert skerry.run(problem, out, quiet=True).status()["outcomes"] == {"ok": 5}


def test_a_server_that_is_down_gives_exit_status_1(problem, out):
    with reserved_port() as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        done = cli("run", problem, "--out", out, "--api-base", url, "--model", "m", "--set", "api.retries=1", status=1)
    assert "cannot be reached" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_key_reaches_only_its_own_server_and_no_file(problem, out, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("THIRD_KEY", "sk-third-made-up")
    server.respond = lambda request: chat(f"You sent {request.key}")
    with Server() as keyless, Server() as third:
        others = [{"name": "b", "api_base": keyless.url}, {"name": "c", "api_base": third.url, "key_env": "THIRD_KEY"}]
        status = search(problem, out, server, samples=30, models=others).status()
    assert [{request.key for request in one.requests} for one in (server, keyless, third)] == [
        {KEY},
        {"none"},
        {"sk-third-made-up"},
    ]
    assert {name: usage["calls"] for name, usage in status["usage"].items()}["c"] == len(third.requests)
    cli("report", out)
    assert not [path for path in out.rglob("*") if path.is_file() and b"made-up" in path.read_bytes()]


def test_the_cost_cap_holds_with_requests_in_flight(problem, out, server):
    server.respond = lambda _: time.sleep(0.02) or chat(rewrite(1), usage=(50, 100))
    for _ in range(2):
        status = search(
            problem, out, server, concurrency=8, stop={"cost": 2}, api=PRICES, sampling={"max_tokens": 100}
        ).status()
        assert (status["stopped"], status["samples"]) == ("cost", len(server.requests))
        assert 1.8 < status["cost"] == pytest.approx(len(server.requests) * 0.10005)
        assert status["cost"] <= 2


def test_requests_in_flight_at_a_kill_count_against_the_cap(problem, out, server):
    killed = threading.Event()
    server.respond = lambda _: killed.wait(60) and chat("does not parse", usage=(50, 100))
    settings = ["stop.cost=0.45", "api.input_price=1", "api.output_price=1000", "sampling.max_tokens=100"]
    words = ["run", problem, "--out", out, "--api-base", server.url, "--concurrency", 3]
    words += [word for setting in settings for word in ("--set", setting)]
    with subprocess.Popen([*SKERRY, *map(str, words)], stderr=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: len(server.requests) == 3)
        finally:
            run.kill()
            killed.set()
    status = search(problem, out, server, stop={"cost": 0.45}, api=PRICES, sampling={"max_tokens": 100}).status()
    assert (status["stopped"], len(server.requests)) == ("cost", 4)


def test_rl_needs_vllm(problem, out, server):
    with pytest.raises(InputError, match="not a vLLM server"):
        search(problem, out, server, rl=True)


@pytest.mark.parametrize("text", [" 4\n```", "```python\ndef value():\n    return 4\n```"])
def test_completion_mode_on_a_server(problem, out, server, text):
    server.respond = lambda _: chat(text)
    run = search(problem, out, server, samples=1, prompt={"mode": "completion", "diff": 0, "crossover": 0})
    assert (server.requests[0].prompt, run.best()[0].score) == ("```python\ndef value():\n    return", 4)
