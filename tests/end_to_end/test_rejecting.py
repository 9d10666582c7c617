"""`skerry reject`, in stopped and live runs."""

import json
import shutil
import threading
from itertools import count

import pytest

import skerry
from skerry.cli.status import starting_status
from skerry.engine.rejecting import reject
from skerry.evolve.store.lock import locked
from skerry.evolve.store.reader import reading, stored_version
from skerry.evolve.store.rejections import rejections
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction
from support.server import rewrite
from support.tools import ROOT, SEED, cli, cli_json, traces, wait_until, write_files, write_problem

CHEAT = "int('987654')"


def run(problem, out, replies, samples, **settings):
    model = replies if callable(replies) else lambda _: rewrite(replies.pop(0))
    settings = {"concurrency": 1, "workers": 1, "quiet": True} | settings
    return skerry.run(problem, out, model=model, samples=samples, **settings)


def outcomes(out):
    return [trace["outcome"] for trace in traces(out)[1:]]


def exported(out):
    return "".join(path.read_text() for path in (out / "export").iterdir())


def ask_about(search, id, parents=1):
    requests = (search.ask() for _ in range(500))
    return next(one for one in requests if len(one.parents) == parents and one.parents[-1].id == id)


@pytest.mark.slow
def test_a_stopped_run_loses_it_at_once_and_for_good(problem, out):
    run(problem, out, [5, CHEAT, f"{CHEAT} + 1", 7], 4)
    said = cli("reject", out, 2, "--why", "hard-coded \x1b[2J").stdout
    assert "attempt 2, which scored 987654, and 1 descendant: hard-coded \\x1b[2J" in said
    assert "and 1 descendant: hard-coded" in cli("status", out).stdout
    assert outcomes(out) == ["ok", "rejected", "rejected", "ok"]
    assert skerry.Run.open(out).best()[0].score == 7
    assert "987654" not in exported(out) and "return 7" in (out / "export/rank-1.py").read_text()
    assert all(text in cli("show", out, 3).stdout for text in ("score 987655", "attempt 2", "hard-coded"))
    assert cli_json("show", out, 2)["withdrawn"]["score"] == 987654

    write_files(problem, {"evaluator.py": "def evaluate(program):\n    return 2 * program.value()\n"})
    assert run(problem, out, [CHEAT, f"{CHEAT} + 2", 8], 7, rescore=True).best()[0].score == 16
    assert outcomes(out) == ["ok", "rejected", "rejected", "ok", "duplicate", "rejected", "ok"]
    assert not any("98765" in trace["prompt"] for trace in traces(out)[5:])


def test_an_open_search_loses_it_through_any_parent_and_in_requests_asked_before(problem, out):
    settings = {"islands": {"count": 1, "selection": "uniform"}, "prompt": {"crossover": 1}}
    with skerry.Search(problem, out, workers=1, **settings) as search:
        search.tell(search.ask(), rewrite(CHEAT))
        search.tell(ask_about(search, 1, parents=2), rewrite(f"2 + {CHEAT}"))
        search.tell(ask_about(search, 1), rewrite(f"{CHEAT} / 0"))
        search.tell(ask_about(search, 0), rewrite(CHEAT))
        early = ask_about(search, 1)
        assert reject(out, 1, "", print)
        assert search.best()[0].id == 0
        assert search.tell(early, rewrite(f"{CHEAT} + 3")).outcome == "rejected"
        assert search.tell(early, rewrite(4)).score == 4
        assert outcomes(out) == ["rejected", "rejected", "rejected", "duplicate", "rejected", "ok"]
        assert not any("98765" in str(search.ask().messages) for _ in range(50))


def test_a_reply_that_copied_it_from_its_prompt_goes_too_and_one_that_never_saw_it_stays(problem, out):
    with skerry.Search(problem, out, workers=1, islands={"count": 1, "selection": "uniform"}) as search:
        blind = search.ask()
        search.tell(blind, rewrite(CHEAT))
        search.tell(ask_about(search, 0), rewrite(f"{CHEAT} + 1"))
        search.tell(blind, rewrite(f"{CHEAT} + 2"))
    reject(out, 1, "", print)
    assert outcomes(out) == ["rejected", "rejected", "ok"]


ADVICE = {"advice": {"repairs": 2, "lessons_interval": 2, "stagnation": 3}, "adapt": ["selection"]}
METHODS = [ADVICE, {"plans": {"share": 1}}, {"research": {"share": 1}}, {"edits": {"blocks": 0.3}}]


@pytest.mark.slow
@pytest.mark.parametrize("settings", METHODS)
@pytest.mark.parametrize("concurrency", [1, 3])
def test_no_later_prompt_of_a_live_run_shows_it(settings, concurrency, tmp_path, out):
    """The model repeats whatever it sees of the cheat, in its programs, lessons, plans and ideas."""
    numbers, lock, later, rejected = count(1), threading.Lock(), [], []

    def model(messages):
        with lock:
            number, sees_it = next(numbers), "987654" in str(messages)
            if rejected:
                later.append("98765" in str(messages))  # Its score begins so too.
            elif number > 14 and sees_it:
                rejected.append(next(one["id"] for one in traces(out) if CHEAT in (one["source"] or "")))
                assert reject(out, rejected[0], "", print)
        term = CHEAT if sees_it or (number > 4 and not rejected and not cheated) else "0"
        if "Write no code" in str(messages) or "You advise" in str(messages):
            return json.dumps(dict.fromkeys(["plan", "idea"], f"Go on to add {term} and {number}."))
        cheated.extend([term] if term == CHEAT else [])
        value = f"{term} + {number}" + (" / 0" if number % 4 == 0 and len(cheated) > 1 else "")
        return f"```python\n{source(value, number if len(cheated) > 1 else 0)}```"

    def source(value, other):
        return SEED.replace("0", value) + SEED.replace("value", "other").replace("0", str(other))

    cheated, problem = [], write_problem(tmp_path / "p", seed=source("0", 0))
    status = run(problem, out, model, 50, concurrency=concurrency, islands={"count": 1}, **settings).status()
    assert len(later) > 10 and sum(later) < concurrency  # The other requests were already on their way.
    assert status["samples"] == sum(status["outcomes"].values()) == 50
    assert status["outcomes"]["rejected"] > 1
    assert "98765" not in exported(out)


@pytest.mark.slow
def test_a_child_that_is_being_evaluated_stays_withdrawn(out, tmp_path):
    def evaluate(program):
        if program.value() == 987655:
            began.touch()
            wait_until(go.exists)
        return program.value()

    began, go, seen = tmp_path / "began", tmp_path / "go", []
    arguments = skerry.Problem(SEED, evaluate), out, [CHEAT, f"{CHEAT} + 1", 3], 3
    thread = threading.Thread(target=run, args=arguments, kwargs={"callbacks": [seen.append]})
    thread.start()
    try:
        wait_until(began.exists)
        assert reject(out, 1, "", print)
    finally:
        go.touch()
        thread.join()
    assert outcomes(out) == ["rejected", "rejected", "ok"]
    assert (seen[1].outcome, seen[2].parents[0].id) == ("rejected", 0)


@pytest.mark.slow
def test_a_champion_of_an_earlier_epoch_is_no_longer_an_opponent(tmp_path, out):
    problem = write_problem(tmp_path / "p", evaluator="def evaluate(program, opponents):\n    return program.value()")
    epochs = {"objective": "opponents", "samples": 2}
    run(problem, out, [CHEAT, f"{CHEAT} + 1", f"{CHEAT} + 2", 4], 4, epochs=epochs)
    reject(out, 1, "", print)
    assert run(problem, out, [5, 6], 6).best()[0].score == 6
    assert outcomes(out)[:4] == ["rejected", "rejected", "rejected", "ok"]
    assert not {1, 2, 3} & set(json.loads((out / "export/manifest.json").read_text())["epoch"]["opponents"])


def test_an_export_in_the_middle_of_a_scorers_epoch_leaves_it_out(problem, out, tmp_path):
    def interrupt(attempt):
        if attempt.id == 3:
            raise RuntimeError

    scorer = write_files(tmp_path, {"scorer.py": "def score(program):\n    return program.value()"}) / "scorer.py"
    epochs = {"objective": "scorer", "samples": 2, "scorer": scorer}
    with pytest.raises(RuntimeError):
        run(problem, out, [CHEAT, 5, 6, 7], 4, epochs=epochs, callbacks=[interrupt])
    assert CHEAT in skerry.Run.open(out).export()[0].read_text()
    reject(out, 1, "", print)
    assert CHEAT not in exported(out)


def test_an_agent_finds_it_neither_among_the_attempts_nor_in_the_notes(problem, out):
    def session(command, samples):
        skerry.run(problem, out, agent={"command": command, "evaluations": 0}, samples=samples, quiet=True, workers=1)

    session("sed -i s/0/987654/ program.py; cp program.py .skerry/notes/a; echo Be bold. > .skerry/notes/b", 1)
    reject(out, 1, "", print)
    session("cat TASK.md .skerry/attempts/* .skerry/notes/*", 2)
    assert "Be bold." in traces(out)[2]["reply"] and "987654" not in traces(out)[2]["reply"]


def test_a_run_without_a_seed_may_lose_every_program(out):
    problem = skerry.Problem(None, lambda program: program.value(), description="Write value().")
    run(problem, out, [CHEAT], 1)
    reject(out, 1, "", print)
    assert [path.name for path in (out / "export").iterdir()] == ["manifest.json"]
    assert run(problem, out, [3], 2).best()[0].score == 3


@pytest.mark.slow
def test_bad_input_gets_a_clear_answer_and_changes_nothing(problem, out):
    run(problem, out, [5, "1 / 0", 5, 6], 4)
    reject(out, 4, "too good", print)
    answers = {0: "a seed", -1: "no attempt -1", 10**30: "from 1 to 4", 2: "failed (error)", 3: "attempt 1"}
    for id, answer in (answers | {4: "already. The user rejected it: too good"}).items():
        assert answer in cli("reject", out, id, status=2).stderr
    assert "1,000 characters" in cli("reject", out, 1, "--why", "x" * 1001, status=2).stderr
    assert "not a run folder" in cli("reject", problem, 1, status=2).stderr
    assert outcomes(out) == ["ok", "error", "duplicate", "rejected"]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_run_of_an_older_format_takes_a_rejection(name, out):
    shutil.copytree(ROOT / "tests/stored" / name, out)
    id = next(one["id"] for one in traces(out)[1:] if one["outcome"] == "ok")
    assert reject(out, id, "old", print)
    with reading(out) as stored:
        assert (stored.program(id), rejections(stored)[0]["why"]) == (None, "old")


def test_an_older_skerry_that_is_running_cannot_take_one(out):
    shutil.copytree(ROOT / "tests/stored/format-1", out)
    id = next(one["id"] for one in traces(out)[1:] if one["outcome"] == "ok")
    with locked(out), pytest.raises(skerry.SkerryError, match="older Skerry is running"):
        reject(out, id, "", print)
    assert stored_version(out) == 1


def test_a_run_whose_seed_has_no_score_yet_is_starting(out):
    with writing(out, Direction.MAXIMIZE) as store:
        assert starting_status(out)["waiting"] == "the seed's evaluation"
        store.record.waiting = "another timed run"
        assert cli("status", out).stdout.split() == ["run", "starting", "waiting", "another", "timed", "run"]
    assert starting_status(out) is None
