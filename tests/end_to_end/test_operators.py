"""Operators in a whole run: without a model, sharing the samples with one, and getting the credit."""

import subprocess
import sys

import pytest

import skerry
from skerry.evolve.errors import InputError
from support.server import chat, rewrite
from support.tools import SEED, cli, cli_json, search, traces, write_problem

SMOOTH = """
    import numpy as np

    x, y, z = np.random.default_rng(0).uniform(-2, 2, (3, 200))
    truth = 1.5 * np.sin(x) - 0.8 * y * z + 0.4 * z**2

    def evaluate(program):
        return -float(np.mean((program.f(x, y, z) - truth) ** 2) / truth.var())
"""
CLOSE_TO_THREE = "def evaluate(program):\n    return -abs(program.value() - 3.3)"


@pytest.mark.slow
def test_a_smooth_formula_is_found_without_a_model(tmp_path, out):
    problem = write_problem(
        tmp_path / "p", seed="import numpy as np\ndef f(x, y, z):\n    return x\n", evaluator=SMOOTH
    )
    done = cli("run", problem, "--out", out, "--model", "none", "--concurrency", 1, "--set", "stop.target=-0.05")
    status = cli_json("status", out)
    assert (status["stopped"], status["model"], status["usage"]) == ("target", "none", {})
    assert status["samples"] == len(traces(out)) - 1 == sum(one["attempts"] for one in status["operators"].values())
    assert f"by {status['best_operator']})" in done.stdout
    assert "Preset: no-model" in done.stderr
    assert cli_json("eval", problem, out / "export" / "rank-1.py")["score"] == status["best"]["score"]


def test_code_that_the_evaluator_never_runs_comes_back_unchanged(tmp_path, out):
    unused = "def label(k):\n    return str(k + 1.25)\n\ndef width(k):\n    return 2.5 * k + 100\n\n"
    problem = write_problem(tmp_path / "p", seed=f"{unused}def value():\n    return 0.5\n", evaluator=CLOSE_TO_THREE)
    run = skerry.run(problem, out, model="none", samples=120, quiet=True)
    assert run.best()[0].score > -0.1
    assert all(program.source.startswith(unused) for program in run.best(120))


@pytest.mark.parametrize("hosted", [False, True])
def test_only_a_trainable_model_loads_torch_or_enters_rl(hosted, problem, out, server):
    model = f"api_base={server.url!r}" if hosted else "model='none'"
    script = f"""if True:
        import sys, skerry
        skerry.run({str(problem)!r}, {str(out)!r}, {model}, samples=8).status()
        assert not [name for name in sys.modules if name == "torch" or name.startswith("skerry.rl")]
    """
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_with_a_model_the_edits_are_off_until_they_get_a_share(tmp_path, server):
    problem = write_problem(tmp_path / "p", seed=SEED.replace("0", "0.5"), evaluator=CLOSE_TO_THREE)
    server.respond = lambda _: chat(rewrite(f"0.{len(server.requests)}1"))
    plain = search(problem, tmp_path / "plain", server, samples=20).status()["operators"]
    assert set(plain) == {"diff", "rewrite", "crossover"}
    server.requests.clear()
    edits, prices = {"constants": 0.2, "expression": 0.3}, {"input_price": 1e5, "output_price": 0}
    settings = {"edits": edits, "api": prices, "concurrency": 1, "stop": {"cost": float("inf")}}
    status = search(problem, tmp_path / "mixed", server, samples=100, **settings).status()
    tallies = status["operators"]
    assert [tallies[name]["attempts"] for name in edits] == pytest.approx([20, 30], abs=8)
    assert tallies["constants"]["cost"] == tallies["expression"]["tokens"] == 0
    assert sum(tally["cost"] for tally in tallies.values()) == pytest.approx(len(server.requests)) == status["cost"]


def test_gains_and_records_go_to_the_operator_that_made_them(problem, out):
    def climb(parents, rng):
        return SEED.replace("0", str(parents[0].score + rng.random()))

    def sink(parents, rng):
        return SEED.replace("0", str(-rng.random()))

    run = skerry.run(problem, out, operators=[climb, sink], samples=30, quiet=True)
    frame, tallies = run.dataframe().set_index("id"), run.status()["operators"]
    gains = frame["score"][1:] > [frame["score"][parents[0]] for parents in frame["parents"][1:]]
    records = frame["score"] > frame["score"].cummax().shift()
    for name, tally in tallies.items():
        own = frame["operator"] == name
        assert (tally["attempts"], tally["gains"], tally["records"]) == (15, gains[own].sum(), records[own].sum())
    assert tallies["climb"]["records"] > tallies["sink"]["records"] == 0
    assert "climb" in cli("status", out).stdout.partition("\noperator ")[2]


def test_a_bandit_gives_more_samples_to_the_operator_that_gains(problem, out):
    def climb(parents, rng):
        return SEED.replace("0", str(max(0, parents[0].score) + rng.random()))

    def idle(parents, rng):
        return parents[0].source

    run = skerry.run(problem, out, operators=[idle, climb], adapt=["operator"], samples=100, quiet=True)
    tallies = run.status()["operators"]
    assert tallies["climb"]["attempts"] > 1.5 * tallies["idle"]["attempts"] > 0


def test_a_run_without_a_model_says_what_it_cannot_do(tmp_path, out):
    problem = write_problem(tmp_path / "p", seed="WORD = 'a'\n", evaluator="def evaluate(program):\n    return 1")
    with pytest.raises(InputError, match=r"nothing that .*constants.* can change"):
        skerry.run(problem, out, model="none", quiet=True)
    with pytest.raises(InputError, match="need a model's weights"):
        skerry.run(problem, out, model="none", rl=True)
