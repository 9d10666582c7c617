"""Every failure has one owner, and only a candidate's own is held against it."""

import asyncio
import itertools
from contextlib import ExitStack

import pytest

import skerry
from skerry import SkerryError
from skerry.evolve.search import failures
from skerry.evolve.search.progress import Observer
from skerry.evolve.types import Evaluation, Outcome, Owner
from support.server import Climber, chat, error, rewrite
from support.tools import SEED, cli, cli_json, search, traces, write_files, write_problem

NEEDS_DATA = """
    def evaluate(program):
        with open("data.txt") as data:
            return program.value() * int(data.read())
"""


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(failures, "_PAUSES", (0.01, 0.01))


def counting():
    numbers = itertools.count(1)
    return lambda messages: rewrite(next(numbers))


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_broken_evaluator_stops_the_run_soon_and_a_resume_scores_what_waited(concurrency, tmp_path, out):
    problem = write_files(write_problem(tmp_path / "p", evaluator=NEEDS_DATA), {"data.txt": "1"})
    settings = {"model": counting(), "concurrency": concurrency, "quiet": True}
    with pytest.raises(SkerryError, match=r"(?s)fails on the seed too.*data\.txt"):
        callbacks = [lambda attempt: (problem / "data.txt").unlink(missing_ok=True)]
        skerry.run(problem, out, samples=200, callbacks=callbacks, **settings)
    status = skerry.Run.open(out).status()
    assert status["pending"] > 0
    assert status["samples"] < 20
    assert set(status["outcomes"]) == {"ok"}
    write_files(problem, {"data.txt": "1"})
    assert skerry.run(problem, out, samples=20, **settings).status()["outcomes"] == {"ok": 20}


def test_an_evaluator_that_raises_once_costs_nothing(tmp_path, out):
    evaluator = """
        calls = iter(range(99))
        def evaluate(program):
            return program.value() / (next(calls) != 2)
    """
    problem = write_problem(tmp_path / "p", evaluator=evaluator)
    assert skerry.run(problem, out, model=counting(), samples=4, workers=1).status()["outcomes"] == {"ok": 4}


def test_a_result_that_the_evaluator_cannot_use_is_the_candidates_fault_and_the_model_is_told(tmp_path, out):
    with skerry.Search(
        write_problem(tmp_path / "p", evaluator="def evaluate(p):\n    return p.value() + 1"), out
    ) as run:
        attempt = run.tell(run.ask(), rewrite("'one'"))
        assert (attempt.outcome, "TypeError" in attempt.feedback) == ("invalid", True)
        assert "TypeError" in run.ask().messages[-1]["content"]


@pytest.mark.parametrize("resumed", [False, True])
def test_a_program_that_was_blamed_for_the_evaluators_failure_is_scored_when_it_comes_again(resumed, out):
    def evaluate(program):
        if program.value() == 7 and not flaky.exists():
            raise ConnectionError("reset")
        return program.value()

    flaky, settings = out.parent / "mended", {"workers": 1, "islands": {"similarity": 0.99}}
    problem = skerry.Problem(SEED, evaluate)
    with ExitStack() as stack:
        run = stack.enter_context(skerry.Search(problem, out, **settings))
        assert run.tell(run.ask(), rewrite(7)).outcome == "invalid"
        flaky.touch()
        if resumed:
            run.close()
            run = stack.enter_context(skerry.Search(problem, out, **settings))
        assert run.tell(run.ask(), rewrite(7)).score == 7
        assert run.add(SEED.replace("0", "7")).outcome == "duplicate"


class Faulty:
    def __init__(self, *owners):
        self._owners = iter(owners)

    async def evaluate(self, source, **_):
        owner = next(self._owners, None)
        return (
            Evaluation(Outcome.EVALUATOR_ERROR, feedback="killed", owner=owner) if owner else Evaluation(Outcome.OK, 1)
        )


def test_the_machines_failures_are_retried_and_never_blamed_on_a_candidate():
    def evaluate(*owners):
        return asyncio.run(failures.RetryingEvaluator(Faulty(*owners), Observer(), "seed").evaluate("child"))

    assert evaluate(Owner.MACHINE, Owner.MACHINE, Owner.EVALUATOR, Owner.MACHINE).score == 1
    assert evaluate(*[Owner.EVALUATOR] * 4).score == 1
    with pytest.raises(SkerryError, match=r"(?s)this machine cannot.*killed"):
        evaluate(*[Owner.MACHINE] * 50)


def test_a_providers_failure_uses_a_sample_and_reaches_no_prompt(problem, out, server):
    answers = iter([chat("no"), error(400, "content_filter: zebra"), chat("```python\ndef", finish="abort")])
    server.respond = lambda _: next(answers, chat("no"))
    assert search(problem, out, server, samples=4, concurrency=1).status()["samples"] == 4
    assert [trace["outcome"] for trace in traces(out)[1:]] == ["no_edit", "refused", "truncated", "no_edit"]
    assert "zebra" in traces(out)[2]["feedback"]
    assert server.requests[-1].prompt.count("Attempt ") == 1


def test_a_streak_of_refusals_stops_the_run_with_the_cause(problem, out, server):
    server.respond = lambda _: chat("no") if len(server.requests) == 1 else error(400, "invalid_prompt: zebra")
    words = ["run", problem, "--out", out, "--api-base", server.url, "--concurrency", 1]
    assert "zebra" in cli(*words, "--samples", 300, status=1).stderr
    assert cli_json("status", out)["samples"] < 30
    server.respond = Climber()
    cli(*words, "--samples", 30)


def test_a_stop_rule_ends_the_wait_for_a_server(problem, out, server):
    server.respond = lambda _: chat("no") if len(server.requests) == 1 else error(503, "down")
    status = search(problem, out, server, concurrency=1, stop={"minutes": 0.01}).status()
    assert (status["stopped"], status["samples"]) == ("time", 1)
