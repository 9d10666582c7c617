"""The check at the end of a run that trained, with a scripted model and with a tiny real one."""

import asyncio
import json
import re
import shlex
import signal
import time
from itertools import count

import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction
from support.scripted_learner import learning_run
from support.tools import SEED, traces, write_problem


def checked(run):
    return run.status()["policy_check"]


def improving(parent):
    return parent + 50.25


def failing(_):
    return "1 / 0"


def never(_):
    raise AssertionError("no check is due")


@pytest.mark.parametrize(
    ("trained", "base", "verdict", "results"),
    [
        (improving, failing, "better", (8, 0, 0)),
        (failing, improving, "worse", (0, 8, 0)),
        (improving, improving, "within noise", (0, 0, 8)),
        (lambda parent: parent + 1e-6, failing, "within noise", (0, 0, 8)),
        (lambda _: 1000, failing, "within noise", (0, 0, 8)),
    ],
    ids=["better", "worse", "equal", "nudger", "memoriser"],
)
def test_the_verdict(trained, base, verdict, results, problem, out, monkeypatch):
    check = checked(learning_run(monkeypatch, problem, out, trained, base))
    assert (check["verdict"], check["wins"], check["losses"], check["ties"]) == (verdict, *results)
    assert re.search(f"learned +{verdict}: ", CliRunner().invoke(app, ["status", str(out)]).output)


def test_both_sides_get_the_same_questions_about_unseen_parents_and_leave_no_trace(problem, out, monkeypatch):
    asked = {"trained": [], "base": []}
    status = learning_run(monkeypatch, problem, out, improving, failing, asked=asked).status()
    assert asked["trained"] == asked["base"]
    assert len({proposal.seed for proposal in asked["base"]}) == 8 * 16 // 4
    parents = {parent["id"] for parent in status["policy_check"]["parents"]}
    assert parents == {proposal.parents[0].id for proposal in asked["base"]}
    rows = {trace["id"]: trace for trace in traces(out)}
    assert parents.isdisjoint(id for row in rows.values() for id in row["parents"])
    assert all(rows[id]["score"] <= rows[rows[id]["parents"][0]]["score"] for id in parents)
    assert (len(rows), status["samples"]) == (33, 32)
    assert (status["policy_check"]["trained"]["gains"], status["policy_check"]["base"]["failed"]) == (1, 1)


def test_a_resume_repeats_the_check_only_for_more_parents_or_a_newer_version(problem, out, monkeypatch):
    def resumed(side, parents, **settings):
        return learning_run(monkeypatch, problem, out, side, side, rl={"check_parents": parents}, **settings).status()

    first = resumed(improving, 2)
    assert resumed(never, 2) == first
    larger = resumed(improving, 4)
    assert [len(status["policy_check"]["parents"]) for status in (first, larger)] == [2, 4]
    assert (larger["samples"], larger["seconds"]) == (32, first["seconds"])
    later = resumed(improving, 4, samples=40)
    assert later["policy_check"]["version"] == later["policy_version"] > first["policy_version"]


def test_the_default_follows_the_samples(problem, out, monkeypatch, capsys):
    assert not checked(learning_run(monkeypatch, problem, out, never, never, rl={}, quiet=False))
    assert f"skerry resume {out} --set rl.check_parents=8" in capsys.readouterr().err
    monkeypatch.setattr("skerry.evolve.policy_check._SAMPLES_A_PARENT", 6)
    assert len(checked(learning_run(monkeypatch, problem, out, failing, failing, rl={}))["parents"]) == 5


def stop_at_24(attempt):
    if attempt.id == 24:
        raise skerry.Stop


@pytest.mark.parametrize(
    "settings", [{"rl": {"check_parents": 0}}, {"callbacks": [stop_at_24]}], ids=["off", "stopped"]
)
def test_no_check(settings, problem, out, monkeypatch):
    asked = {"trained": [], "base": []}
    status = learning_run(monkeypatch, problem, out, failing, failing, asked=asked, **settings).status()
    assert status["policy_version"] > 0
    assert (status["policy_check"], asked["trained"]) == (None, [])


def test_a_child_that_beats_the_best_can_be_added(problem, out, monkeypatch, capsys):
    run = learning_run(monkeypatch, problem, out, failing, lambda _: 5000, quiet=False)
    assert run.best()[0].score == 1000
    assert f"skerry add . {checked(run)['found']['file']}" in checked(run)["advice"]
    command = re.search("  skerry (add .*)", capsys.readouterr().err)[1]
    assert CliRunner().invoke(app, shlex.split(command)).exit_code == 0
    run = learning_run(monkeypatch, problem, out, never, never)
    assert (run.best()[0].score, checked(run)["advice"]) == (5000, None)


def test_a_failure_leaves_the_run_exported_and_the_check_to_a_resume(problem, out, monkeypatch, capsys):
    status = learning_run(monkeypatch, problem, out, failing, never, quiet=False).status()
    assert (status["stopped"], status["error"], status["policy_check"]) == ("samples", None, None)
    assert (out / "export" / "rank-1.py").is_file()
    assert "left for a resume: no check is due" in capsys.readouterr().err
    assert checked(learning_run(monkeypatch, problem, out, improving, failing))["verdict"] == "better"


def test_ctrl_c_during_an_evaluation_exports_the_run_and_keeps_what_was_found(tmp_path, out, monkeypatch):
    evaluator = "def evaluate(program):\n    return program.value()\n\nholdout = evaluate\n"

    calls = count()

    def hanging(_):
        if not next(calls):
            asyncio.get_running_loop().call_later(0.5, signal.raise_signal, signal.SIGINT)
        return "__import__('time').sleep(20)"

    problem = write_problem(tmp_path / "problem", evaluator=evaluator)
    with pytest.raises(KeyboardInterrupt):
        learning_run(monkeypatch, problem, out, lambda _: 5000, hanging)
    status = skerry.Run.open(out).status()
    assert (status["stopped"], status["best"]["holdout"], status["policy_check"]) == ("samples", 1000, None)
    assert json.loads((out / "export" / "manifest.json").read_text())["programs"][0]["score"] == 1000
    assert ["5000" in path.read_text() for path in (out / "check").iterdir()] == [True]


def test_the_checks_time_is_not_the_searchs(tmp_path):
    with writing(tmp_path, Direction.MAXIMIZE) as store:
        store.start_clock()
        with store.clock_stopped():
            time.sleep(0.5)
        assert store.elapsed < 0.25


def test_a_real_model_is_checked_on_a_resume_without_searching(problem, out, tiny_model):
    def guess(_, rng):
        return SEED.replace("0", str(-rng.random()))

    settings = {"edits": {"constants": 0, "expression": 0}, "operators": [guess], "workers": 1, "quiet": True}
    before = skerry.run(problem, out, model=tiny_model, samples=64, **settings).status()
    after = skerry.run(problem, out, rl={"check_parents": 3}, **settings).status()
    check = after["policy_check"]
    assert (before["policy_check"], check["version"], len(check["parents"])) == (None, before["policy_version"], 3)
    assert sum(check["parents"][0]["base"][kind] for kind in ("gains", "repeats", "worse", "failed")) == 16
    assert [after[key] for key in ("samples", "seconds", "usage")] == [
        before[key] for key in ("samples", "seconds", "usage")
    ]
