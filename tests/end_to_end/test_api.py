"""The Python API: functions as parts, stopping, and ask and tell."""

import asyncio
import inspect
import itertools
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import skerry
from skerry.evolve.errors import InputError
from support.server import rewrite
from support.tools import SEED, cli, cli_json, descendants, traces, wait_until, write_problem


@pytest.fixture
def reply():
    numbers = itertools.count(1)
    return lambda messages: rewrite(next(numbers))


def mutate(parents, rng):
    return SEED.replace("0", str(parents[0].score + rng.random()))


def test_a_model_an_operator_and_a_callback_are_plain_functions(problem, out, reply):
    prompts, seen = [], []

    def model(messages):
        prompts.append(messages)
        return reply(messages)

    run = skerry.run(problem, out, model=model, operators=[mutate], callbacks=[seen.append], samples=12, quiet=True)
    assert [message["role"] for message in prompts[0]] == ["system", "user"]
    assert len(prompts) == run.status()["operators"]["mutate"]["attempts"] == 6
    stored = [(trace["id"], trace["outcome"], trace["score"], trace["source"]) for trace in traces(out)[1:]]
    assert [(one.id, one.outcome, one.score, one.source) for one in seen] == stored
    assert isinstance(seen[0], skerry.Attempt)
    assert isinstance(seen[0].parents[0], skerry.Program)


def test_async_functions_overlap_in_the_callers_loop(problem, out, reply):
    async def main():
        loop, barrier, seen = asyncio.get_running_loop(), asyncio.Barrier(4), []

        async def model(messages):
            await asyncio.wait_for(barrier.wait(), 60)
            return reply(messages)

        async def callback(attempt):
            seen.append(asyncio.get_running_loop())

        run = await skerry.arun(problem, out, model=model, callbacks=[callback], samples=8, quiet=True)
        assert seen == [loop] * 8
        return run

    assert asyncio.run(main()).best()[0].score == 8


def test_run_and_search_work_inside_a_running_loop(problem, out, reply):
    async def notebook():
        skerry.run(problem, out, model=reply, samples=2, quiet=True)
        with skerry.Search(problem, out=out) as search:
            return search.tell(search.ask(), rewrite(50))

    assert asyncio.run(notebook()).id == 3


def test_a_cancelled_run_resumes(problem, out, reply):
    async def main():
        third = asyncio.Event()
        callbacks = [lambda attempt: attempt.id == 3 and third.set()]
        task = asyncio.create_task(skerry.arun(problem, out, model=reply, callbacks=callbacks, quiet=True))
        await third.wait()
        task.cancel()
        await asyncio.wait([task])
        return await skerry.arun(problem, out, model=reply, samples=20, quiet=True)

    assert asyncio.run(main()).status()["outcomes"] == {"ok": 20}


def functions_with(place, failure, reply):
    """The keywords of a run in which one of the user's functions raises on its fifth call."""
    calls, works = itertools.count(1), {"model": reply, "operators": mutate, "callbacks": lambda attempt: None}

    def faulty(*arguments):
        if next(calls) == 5:
            raise failure
        return 0 if place == "selection" else works[place](*arguments)

    given = {"model": faulty, "operators": [faulty], "callbacks": [faulty], "selection": {"selection": faulty}}
    return {"model": reply, "quiet": True, "islands" if place == "selection" else place: given[place]}


@pytest.mark.parametrize("place", ["model", "operators", "callbacks"])
def test_stop_ends_the_run_cleanly(place, problem, out, reply):
    run = skerry.run(problem, out, samples=500, **functions_with(place, skerry.Stop, reply))
    status = run.status()
    assert (status["stopped"], status["pending"]) == ("requested", 0)
    assert 4 <= status["samples"] < 15
    assert (out / "export" / "rank-1.py").read_text() == run.best()[0].source


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("place", ["model", "operators", "callbacks", "selection"])
@pytest.mark.slow
def test_a_users_exception_comes_out_whole_and_loses_nothing(place, concurrency, problem, out, reply):
    answers, failure = [], KeyError("mine")

    def counted(messages):
        answers.append(answer := reply(messages))
        return answer

    with pytest.raises(KeyError) as caught:
        skerry.run(problem, out, samples=500, concurrency=concurrency, **functions_with(place, failure, counted))
    assert caught.value is failure
    assert traceback.extract_tb(caught.tb)[-1].name == "faulty"
    assert sorted(trace["reply"] for trace in traces(out) if trace["model"]) == sorted(answers)
    assert skerry.run(problem, out, model=reply, samples=30, quiet=True).status()["outcomes"] == {"ok": 30}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": lambda messages: None}, "must return text"),
        ({"operators": [lambda parents, rng: 3]}, "must return a program's text"),
        ({"operators": mutate}, "`operators` takes a list"),
        ({"model": "none", "callbacks": ["print"]}, "`callbacks` takes a list"),
        ({"model": len, "rl": True}, "need a model's weights"),
        ({"config": {"samples": 3}}, "`config` takes"),
        ({"callback": print}, "Did you mean callbacks"),
        ({"edits.constants": 1}, "its section's table"),
        ({"rl": {"reward": asyncio.sleep}}, "not an async one"),
    ],
)
def test_a_wrong_argument_is_named(keywords, message, problem, out):
    with pytest.raises(InputError, match=message):
        skerry.run(problem, out, quiet=True, **keywords)


def test_a_function_is_asked_for_again_on_resume(problem, out, reply):
    skerry.run(problem, out, model=reply, samples=1, quiet=True)
    assert "Python function" in cli("run", problem, "--out", out, "--samples", 2, status=2).stderr


def test_settings_are_checked_when_made_and_keywords_win_over_them(problem, out):
    with pytest.raises(ValueError, match="count"):
        skerry.Settings(islands={"count": 0})
    config = skerry.Settings(samples=9, model="none", edits={"constants": 0})
    status = skerry.run(problem, out, config=config, samples=5, quiet=True).status()
    assert (status["samples"], list(status["operators"])) == (5, ["expression"])


def test_parameters_reach_the_evaluator_untouched(out):
    parameters = {"rl": True, "limit": None, "deep": {"rl": False, "model": None}}
    problem = skerry.Problem(SEED, lambda program, parameters: {"score": 0, "feedback": repr(parameters)})
    assert skerry.run(problem, out, samples=0, parameters=parameters).best()[0].feedback == repr(parameters)


def test_requests_are_told_in_any_order_and_stored_like_any_run(problem, out):
    with skerry.Search(problem, out=out) as search:
        first, second, _ = search.ask(), search.ask(), search.ask()
        assert first.parents[0].source == SEED
        assert "return 0" in first.messages[-1]["content"]
        told = [search.tell(*pair) for pair in ((second, rewrite(2)), (first, "No."), (first, rewrite("1 / 0")))]
        assert [(one.id, one.outcome, one.score) for one in told] == [
            (1, "ok", 2),
            (2, "no_edit", None),
            (3, "error", None),
        ]
        assert "ZeroDivisionError" in told[2].feedback
        added = search.add(SEED.replace("0", "9"))
        assert (added.score, search.add(added.source).outcome) == (9, "duplicate")
        assert search.ask().parents[0].id == search.best()[0].id == added.id
        assert cli_json("status", out)["running"]
    status = cli_json("status", out)
    assert (status["samples"], status["best_operator"], status["running"]) == (3, "added", False)
    assert (out / "export" / "rank-1.py").read_text() == added.source
    cli("report", out)
    wait_until(lambda: not [one for one in descendants() if "skerry.evaluators" in " ".join(one.cmdline())], 10)


def test_threads_share_one_search(problem, out):
    with skerry.Search(problem, out) as search, ThreadPoolExecutor(4) as threads:
        attempts = list(threads.map(lambda number: search.tell(search.ask(), rewrite(number)), range(1, 13)))
    assert [attempt.score for attempt in attempts] == list(range(1, 13))
    assert len({attempt.id for attempt in attempts}) == 12


def test_an_added_program_cannot_change_frozen_code(tmp_path, out):
    frozen = "def judge():\n    return value()\n"
    with skerry.Search(write_problem(tmp_path / "p", seed=SEED + frozen), out) as search:
        assert search.add(SEED + frozen.replace("value()", "99")).outcome == "no_edit"


def test_a_search_refuses_what_is_not_its_own(problem, out):
    with skerry.Search(problem, out) as search:
        request = search.ask()
        with pytest.raises(InputError, match="must be text"):
            search.tell(request, None)
        with pytest.raises(skerry.SkerryError, match="Another process"):
            skerry.Search(problem, out)
    with pytest.raises(InputError, match="closed"):
        search.ask()
    with skerry.Search(problem, out) as later, pytest.raises(InputError, match="this Search"):
        later.tell(request, rewrite(1))


@pytest.mark.parametrize("name", ["run", "arun", "Search", "Problem", "Program", "Settings"])
def test_a_public_docstring_names_every_argument(name):
    public = getattr(skerry, name)
    assert [argument for argument in inspect.signature(public).parameters if argument not in public.__doc__] == []
