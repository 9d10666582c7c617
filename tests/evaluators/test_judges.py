import time

import pytest

import skerry
from skerry import Problem
from skerry.dry_run import describe_dry_run
from skerry.evolve.errors import InputError
from support.server import Server, chat, error
from support.tools import ROOT, SEED, cli_json, search, traces

PRICES = {"input_price": 0, "output_price": 1e6}


def judged(program, llm):
    return float(llm(f"Rate {program.value()}"))


def rating_or(respond):
    """Answers the evaluator's prompts with the number in them, and leaves the rest to `respond`."""
    return lambda request: chat(request.prompt[5:]) if request.prompt.startswith("Rate") else respond(request)


def test_the_example_evolves_a_prompt(out, server):
    def respond(request):
        if "Current program" in request.prompt:
            return chat("```\nReply with one word.\n```")
        return chat("<think>Hm.</think>mixed" if request.prompt.startswith("Reply with") else "It depends.")

    server.respond = respond
    assert "Is this review" in describe_dry_run(ROOT / "examples/prompt", out, {"api_base": server.url})
    run = search(ROOT / "examples/prompt", out, server, samples=1)
    assert run.best()[0].source == "Reply with one word.\n" and run.best()[0].score == pytest.approx(1 / 3)
    assert (
        run.status()["usage"]["scripted"]["calls"] == len(server.requests) == 1 + 6 * (3 + 2)
    )  # The seed is scored three times.
    exported = out / "export/rank-1.txt"
    assert cli_json("eval", ROOT / "examples/prompt", exported, "--set", f"api_base={server.url}")["score"] > 0


@pytest.mark.slow
def test_a_judge_is_held_to_the_cap_and_a_resume_scores_what_waited(out, server):
    server.respond = rating_or(server.respond)
    settings = {"api": PRICES, "sampling": {"max_tokens": 5}, "concurrency": 1, "samples": 4}
    problem = Problem(SEED, judged, holdout=judged)
    status = search(problem, out, server, stop={"cost": 21}, **settings).status()
    assert (status["stopped"], status["cost"], status["pending"]) == ("cost", 5 * len(server.requests), 1)
    assert status["cost"] <= 21
    assert search(problem, out, server, stop={"cost": 999}).status()["outcomes"] == {"ok": 4}


@pytest.mark.slow
def test_a_judge_of_its_own_is_retried_and_its_time_and_key_are_nobodys(out, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "secret")
    answers = iter([error(503, "busy")])

    def slowly(request):
        time.sleep(1.2)
        return next(answers, chat("3"))

    seed = "import os\ndef ask(llm):\n    return int(llm('Rate it')) + ('secret' in str(os.environ))\n"
    with Server(slowly) as server:
        judge = {"api_base": server.url, "key_env": "JUDGE_KEY"}
        problem = Problem(seed, lambda program, llm: program.ask(llm), settings={"limits": {"seconds": 1}})
        run = skerry.run(problem, out, model="none", judge=judge, samples=0, quiet=True)
    assert run.best()[0].score == 3 and [request.key for request in server.requests] == ["secret"] * 4


def test_a_model_that_is_a_function_judges_too_and_its_errors_come_out(out):
    def reply(messages):
        raise TimeoutError("mine")

    with pytest.raises(TimeoutError, match="mine"):
        skerry.run(Problem(SEED, judged), out, model=reply, quiet=True)
    assert skerry.run(Problem(SEED, judged), out, model=lambda _: "7", samples=0, quiet=True).best()[0].score == 7


def test_calls_are_bounded_and_need_a_model(out):
    problem = Problem(SEED, lambda program, llm: len(llm(["a", "b", "c"])))
    with pytest.raises(InputError, match=r"judge\.max_calls"):
        skerry.run(problem, out, model=lambda _: "", judge={"max_calls": 2}, quiet=True)
    with pytest.raises(InputError, match=r"judge\.api_base"):
        skerry.run(problem, out, model="none", quiet=True)


def test_source_is_the_exact_text_so_layout_makes_another_program(out):
    problem = Problem("x  =  1\n", lambda program, source: len(source), direction="minimize")
    skerry.run(problem, out, operators=[lambda *_: "x=1\n"], samples=2, quiet=True)
    assert [(trace["outcome"], trace["score"]) for trace in traces(out)] == [("ok", 8), ("ok", 4), ("duplicate", None)]


@pytest.mark.parametrize(
    ("evaluate", "filename"),
    [(lambda program, source="own", llm=None: len(source), "program.py"), (lambda source: len(source), "prompt.md")],
)
def test_an_argument_with_a_default_is_left_alone_and_a_text_needs_no_program(out, evaluate, filename):
    run = skerry.run(Problem("12", evaluate, filename=filename), out, model="none", samples=0, quiet=True)
    assert run.best()[0].score == 3
