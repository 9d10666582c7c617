"""A run remembers its settings and its problem, and no command destroys what it found."""

import json
import shutil

import pytest

import skerry
from skerry import SkerryError
from skerry.evolve.errors import InputError
from skerry.evolve.store.writer import Store
from support.server import Server, chat, rewrite
from support.tools import cli, cli_json, query, search, traces, write_files, write_problem

PRICES = {"input_price": 100, "output_price": 100}
WARM = """
    def evaluate(program, start):
        total = (start or 0) + program.value()
        return {"score": total, "solution": total}
"""


def stored(out):
    return json.loads(query(out, "SELECT value FROM meta WHERE key = 'settings'")[0][0])


def test_resume_needs_only_the_folder_even_if_the_problem_is_gone(problem, out, server, tmp_path):
    search(problem, out, server, samples=2, strategy="shinka", noise={"repeats": 2}, stop={"cost": 9}, api=PRICES)
    before = stored(out)
    shutil.rmtree(problem)
    said = cli("resume", shutil.move(out, tmp_path / "moved"), "--samples", 4, cwd="/").stderr
    assert stored(tmp_path / "moved") == before | {"samples": 4}
    assert [line for line in said.splitlines() if line.startswith("Changed")] == ["Changed samples: 2 -> 4"]
    assert cli_json("status", tmp_path / "moved")["problem"] == "problem"
    assert len(server.requests) == 4


def test_what_cannot_be_resumed_is_named(out, server):
    assert "holds no run" in cli("resume", out, status=2).stderr
    search(skerry.Problem("def value():\n    return 0\n", lambda program: program.value()), out, server, samples=1)
    assert "made in Python" in cli("resume", out, status=2).stderr


def test_a_new_strategy_overrides_only_the_stored_values_that_it_sets(problem, out, server, capsys):
    search(problem, out, server, samples=1, strategy="shinka", islands={"count": 7, "bins": 3})
    skerry.run(problem, out, samples=2, strategy="funsearch")
    islands = stored(out)["islands"]
    assert (islands["count"], islands["bins"], islands["selection"], islands["similarity"]) == (10, 3, "softmax", None)
    assert "Changed islands.count: 7 -> 10" in capsys.readouterr().err


def test_an_edit_of_the_problems_file_counts_as_given_and_an_empty_value_unsets(problem, out, server):
    write_files(problem, {"problem.toml": "[limits]\nseconds = 5\nmemory_mb = 700"})
    search(problem, out, server, samples=1, limits={"seconds": 6, "memory_mb": 800}, stop={"plateau": 50})
    write_files(problem, {"problem.toml": "[limits]\nseconds = 7\nmemory_mb = 700"})
    assert "Did you mean stop.plateau" in cli("resume", out, "--set", "stop.platau=", status=2).stderr
    cli("resume", out, "--set", "stop.plateau=")
    settings = stored(out)
    assert (settings["limits"]["seconds"], settings["limits"]["memory_mb"], settings["stop"]["plateau"]) == (
        7,
        800,
        None,
    )


def test_the_cap_follows_a_new_model_and_its_price_does_not(problem, out, server):
    settings = {"api": PRICES, "stop": {"cost": 0.3}, "sampling": {"max_tokens": 10}, "concurrency": 1}
    search(problem, out, server, samples=2, **settings)
    with pytest.raises(InputError, match=r"price.*claude-next"):
        skerry.run(problem, out, samples=500, model="claude-next")
    status = skerry.run(problem, out, samples=500, model="scripted").status()
    assert (status["stopped"], status["model"]) == ("cost", "scripted")
    assert 0.003 < status["cost"] <= 0.3


def test_a_key_does_not_follow_a_new_server(problem, out, server, monkeypatch):
    monkeypatch.setenv("FIRST_KEY", "the-first-servers-key")
    search(problem, out, server, samples=1, api={"key_env": "FIRST_KEY"})
    skerry.run(problem, out, samples=2, model="other")
    with Server() as second:
        skerry.run(problem, out, samples=3, api_base=second.url)
    assert [request.key == "the-first-servers-key" for request in server.requests + second.requests] == [1, 1, 0]
    assert second.requests[0].body["model"] == "other"


def test_a_preset_does_not_follow_a_new_model(problem, out, server):
    skerry.run(problem, out, model="none", samples=2, quiet=True)
    search(problem, out, server, samples=6)
    assert len(server.requests) == 4


def test_a_reward_function_that_is_not_given_again_is_a_change(problem, out, tiny_model, capsys):
    skerry.run(problem, out, model=tiny_model, samples=2, rl={"reward": lambda *_: 0}, quiet=True)
    skerry.run(problem, out, samples=4)
    assert 'Changed rl.reward: "python:lambda" -> "progress"' in capsys.readouterr().err


def test_a_damaged_optimiser_is_left_behind(problem, out, tiny_model, capsys):
    first = skerry.run(problem, out, model=tiny_model, samples=32, quiet=True).status()["policy_version"]
    path = max(out.glob("adapters/*/optimiser.pt"))
    path.write_bytes(path.read_bytes()[:500])
    assert skerry.run(problem, out, samples=80).status()["policy_version"] > first
    assert "optimiser.pt is damaged" in capsys.readouterr().err


def test_a_run_whose_database_is_gone_is_not_overwritten(problem, out, server):
    search(problem, out, server, samples=2)
    (out / "run.db").write_bytes(b"")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="Nothing was changed"):
        search(problem, out, server, samples=2)
    assert "run.db" in cli("resume", out, status=2).stderr
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


@pytest.fixture
def warm_run(tmp_path, out, server):
    problem = write_problem(tmp_path / "warm", evaluator=WARM)
    server.respond = lambda _: chat(rewrite(f"1.{len(server.requests)}"))
    search(problem, out, server, samples=12, concurrency=1)
    assert max(trace["score"] or 0 for trace in traces(out)) > 5
    return problem, [trace["score"] for trace in traces(out)]


def test_rescoring_replays_warm_starts_as_they_were_however_often(warm_run, out, server):
    problem, scores = warm_run
    write_files(problem, {"evaluator.py": WARM.replace('"solution": total', '"solution": 0')})
    for _ in range(2):
        run = search(problem, out, server, rescore=True, workers=2)
        assert [trace["score"] for trace in traces(out)] == scores
    assert json.loads((out / "export-before-rescore-1" / "rank-1.solution.json").read_text()) == run.best()[0].score
    assert cli_json("eval", problem, out / "export" / "rank-1.py")["score"] == run.best()[0].score


def test_an_unfinished_rescoring_leaves_the_old_results_and_goes_on_where_it_was(warm_run, out, server, monkeypatch):
    problem, scores = warm_run
    write_files(problem, {"evaluator.py": WARM.replace('"score": total', '"score": -total')})
    scored, add = [], Store.add_rescored

    def failing(store, id, result):
        scored.append(id)
        if len(scored) == 6:
            raise SkerryError("stopped")
        add(store, id, result)

    monkeypatch.setattr(Store, "add_rescored", failing)
    with pytest.raises(SkerryError, match="stopped"):
        search(problem, out, server, rescore=True)
    assert [trace["score"] for trace in traces(out)] == scores
    assert "stopped" in cli_json("status", out)["error"]
    search(problem, out, server)
    assert [trace["score"] for trace in traces(out)] == [score and -score for score in scores]
    assert len(scored) - len(set(scored)) == 1
