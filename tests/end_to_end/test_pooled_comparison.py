"""`skerry compare` with several problems."""

import time

import pytest

import skerry
from skerry.compare.measures import measure
from support.server import chat, rewrite
from support.tools import EVALUATOR, SEED, cli, cli_json, search, write_problem


@pytest.mark.slow
def test_problems_are_pooled_beside_an_arm_without_a_model_and_a_repeat_runs_nothing(tmp_path, out, server):
    seed = SEED.replace("return 0", "return 2.5")
    up = write_problem(tmp_path / "up", seed=seed)
    down = write_problem(tmp_path / "down", seed=seed, toml='direction = "minimize"')
    options = ["--out", out, "--api-base", server.url, "--samples", 8, "--seeds", 1, "--arm", "frozen"]
    options += ["--set", "edits.constants=0", "--set", "edits.expression=0"]
    summary = cli_json("compare", up, down, *options)
    assert [(arm["arm"], arm["runs"]) for arm in summary["arms"]] == [("frozen", 2), ("no-model", 2)]
    assert [(row["problem"], row["direction"]) for row in summary["problems"]] == [
        ("up", "maximize"),
        ("down", "minimize"),
    ]
    assert set(skerry.Run(out / "up/no-model/seed-0").status()["operators"]) <= {"constants", "expression"}
    assert all(arm["best"]["value"] > 0 for arm in summary["arms"])

    assert "no-model against frozen" in cli("compare", up, down, *options).stdout
    assert len(server.requests) == 2 * 8
    assert "several problems" in cli("compare", up, *options, status=2).stderr
    assert "Two of the problems are named up" in cli("compare", up, up, *options, status=2).stderr


def test_cpu_time_counts_evaluations_across_a_resume_and_not_the_wait_for_a_server(tmp_path, out, server):
    def slowly(_):
        time.sleep(1)
        return chat(rewrite(len(server.requests)))

    server.respond = slowly
    evaluator = "import time\n" + EVALUATOR.replace("    return", "    time.sleep(0.2)\n    return")
    for samples in (1, 2):
        search(write_problem(tmp_path / "slow", evaluator=evaluator), out, server, samples=samples, concurrency=1)
    run = measure(out)
    assert 2 * 0.2 <= run["cpu_seconds"] < run["seconds"] - 1
    assert 0 == run["records"][0][1] < run["records"][1][1] < run["records"][2][1] == run["cpu_seconds"]


def test_an_arm_that_cannot_run_is_named_with_its_problem(tmp_path, out):
    numeric = write_problem(tmp_path / "numeric", seed=SEED.replace("return 0", "return 2.5"))
    bare = write_problem(tmp_path / "bare", seed=SEED.replace("return 0", "return len([])"))
    options = ["--out", out, "--model", "none", "--samples", 2, "--seeds", 1, "--jobs", 1]
    result = cli("compare", numeric, bare, *options, "--arm", "fitted edits.constants=1 edits.expression=0", status=2)
    assert "The arm fitted cannot run on bare" in result.stderr
