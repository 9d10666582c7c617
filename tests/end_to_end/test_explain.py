"""`skerry explain`, on programs whose changes have known effects."""

import asyncio
import json
import re
import shutil
import subprocess
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import skerry
from skerry import Problem, Settings
from skerry.cli import app
from skerry.evolve.changes.ablation import Ablation
from skerry.evolve.changes.cached_evaluator import CachedEvaluator
from skerry.evolve.changes.splitting import Changes
from skerry.evolve.errors import InputError
from skerry.evolve.types import Evaluation, Outcome
from skerry.explain.account import checked
from support.operators import score_of
from support.server import Server, chat, error
from support.tools import EVALUATOR, ROOT, traces, write_files, write_problem

SEED = """def scale(x):
    return x

def value():
    total = 1
    up = 2
    down = 2
    total += scale(up - down) ** 2 * -1
    return total
"""
WINNER = """def scale(y):
    return y

def bonus():
    return 8

def idle():
    return 0

def value():
    total = 3
    up = 5
    down = 5
    total += scale(up - down) ** 2 * -1
    total += bonus()
    total += idle()
    total = max(total, 0)
    total -= 1
    return total
"""


def explain(folder, *words):
    result = CliRunner().invoke(app, ["explain", str(folder), *map(str, words)], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in words else result.stdout


def verdicts(changes):
    return {re.search(r"^\+\s*(.*)", one["diff"], re.MULTILINE)[1]: one["verdict"] for one in changes}


def ablate(seed, winner, *, noise=0, limit=200, timed=False):
    rng = Random(0)

    async def evaluate(source):
        if (score := score_of(source, "value()")) is None:
            return Evaluation(Outcome.ERROR)
        score += rng.gauss(0, noise)
        return Evaluation(Outcome.OK, score, {"speedup": score, "speedup_interval": [score - 0.2, score + 0.2]})

    async def run():
        evaluator = CachedEvaluator(evaluate, str, Problem(seed, len, benchmark=len if timed else None), Settings())
        best = await evaluator.calibrate(winner, score_of(winner, "value()"))
        await (ablation := Ablation(changes, evaluator, best, limit)).run()
        assert evaluator.used <= limit
        return [ablation.describe(number, 1) for number in changes.numbers], changes.without(ablation.reverted)

    changes = Changes(seed, winner, "program.py", 99)
    return asyncio.run(run())


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    """A run that is still open while it is explained."""
    home = tmp_path_factory.mktemp("explain")
    problem = write_problem(home / "problem", seed=SEED, evaluator=f"{EVALUATOR}holdout = evaluate\n")
    account = "Change 8 adds `bonus()`, without which the score is 2. Change 5 is worth 7. It gains 9 over the seed."
    with skerry.Search(problem, out := home / "run", workers=1) as search, Server(lambda _: chat(account)) as server:
        search.add(WINNER)
        before = traces(out)
        explanation = explain(out, "--json", "--api-base", server.url)
        assert traces(out) == before
    return out, explanation


def test_each_change_gets_its_verdict_and_the_smaller_program_is_scored(explained):
    out, explanation = explained
    assert verdicts(explanation["changes"]) == {
        "def scale(y):": "dead weight",
        "return y": "dead weight",
        "def bonus():": "needed",
        "def idle():": "dead weight",
        "total = 3": "gain",
        "up = 5": "dead weight",
        "down = 5": "dead weight",
        "total += bonus()": "gain",
        "total += idle()": "dead weight",
        "total = max(total, 0)": "dead weight",
        "total -= 1": "harmful",
    }
    helper, caller = (one for one in explanation["changes"] if "bonus" in one["diff"])
    assert (helper["line"], helper["together"]["with"], helper["together"]["loss"]) == (4, [caller["number"]], 8)
    assert (caller["without"]["score"], caller["without"]["share"]) == (2, 8 / 9)
    smaller = (out / explanation["smaller"]["file"]).read_text()
    assert score_of(smaller, "value()") == explanation["smaller"]["score"] == explanation["smaller"]["holdout"] == 11
    assert set(smaller.split("\n")) - set(SEED.split("\n")) == {
        "def bonus():",
        "    return 8",
        "    total = 3",
        "    total += bonus()",
    }
    assert json.loads((out / "explain" / "explanation.json").read_text()) == explanation
    assert explanation["account"]["text"].startswith("Change 8 adds") and explanation["account"]["dropped"] == 1


@pytest.mark.parametrize(
    ("sentence", "holds"),
    [
        ("The score rose from 1 to 10.0, and two changes carry the gain.", True),
        ("Change 8 is 89% of the gain, and changes 6 and 7 cancel.", True),
        ("It sets `up = 5` in the function `value`, which is one reason.", True),
        ("Change 5 is 89% of the gain.", False),
        ("Change 8 is 95 percent of the gain.", False),
        ("Change 12 matters.", False),
        ("The score is -10.", False),
        ("The score is `5`.", False),
        ("The score is 10.4.", False),
        ("It is 10x better.", False),
        ("It is ten times better.", False),
        ("It doubles the score.", False),
        ("It has 10 changes.", False),
        ("It scores 1e999999999.", False),
    ],
)
def test_a_sentence_stays_only_if_its_figures_were_measured(explained, sentence, holds):
    assert checked(f"1. Fine. {sentence}", explained[1], WINNER) == (
        f"Fine. {sentence}" if holds else "Fine.",
        not holds,
    )


def test_one_of_two_changes_that_stand_in_for_each_other_is_kept():
    seed = "a = 0\nb = 0\ndef value():\n    return max(a, b)\n"
    changes, smaller = ablate(seed, seed.replace("0", "4"))
    assert (verdicts(changes), score_of(smaller, "value()")) == ({"a = 4": "redundant", "b = 4": "dead weight"}, 4)


def test_each_term_of_a_formula_is_a_change():
    seed = "def value(x=2):\n    return x + 2 * x**2\n"
    changes, smaller = ablate(seed, seed.replace("2 * x**2", "0 * (x - 1) + 3 * x**2 - x"))
    assert [one["verdict"] for one in changes] == ["dead weight", "gain", "harmful"]
    assert smaller == seed.replace("2 * x", "3 * x")


@pytest.mark.parametrize("timed", [False, True])
def test_noise_is_not_taken_for_an_effect(timed):
    seed = "a = 1\nb = 1\nc = 1\ndef value():\n    return a\n"
    changes, _ = ablate(seed, seed.replace("1", "3"), noise=0.05, timed=timed)
    assert [one["verdict"] for one in changes] == ["gain", "dead weight", "dead weight"]


def test_a_small_budget_still_gives_a_program_that_scores_no_worse():
    assert 10 <= score_of(ablate(SEED, WINNER, limit=15)[1], "value()") <= 11


LINES = st.lists(
    st.sampled_from(["a = 1\n", "a = 2 + b - c;\n", "if a {\n", "  b(1)\n", "  b(2)\n", "}\n", "\n", "// c\n"])
)


@settings(max_examples=100)
@given(LINES, LINES, st.integers(1, 9))
def test_reverting_every_change_gives_the_seed(seed, winner, limit):
    changes = Changes("".join(seed), "".join(winner), "program.c", limit)
    assert len(changes.numbers) <= limit
    assert changes.without(changes.numbers).split() == "".join(seed).split()


def test_a_repository_gets_a_patch_without_the_dead_weight(tmp_path, out):
    files = {"a.txt": "speed 1\nname x\n", "lib/b.txt": "colour red\n"}
    repository = write_files(tmp_path / "repo", files)
    toml = '[repository]\npath = "../repo"\nedit = ["a.txt", "lib"]\nbenchmark = "cat a.txt"\nmetric = "speed (.*)"\n'
    with skerry.Search(write_files(tmp_path / "problem", {"problem.toml": toml}), out, workers=1) as search:
        search.add("### FILE: a.txt\nspeed 7\nname x\n### FILE: lib/b.txt\ncolour blue\n")
    assert "Change 2 (lib/b.txt, line 1) is dead weight" in explain(out)
    subprocess.run(["git", "apply", out / "explain" / "smaller.patch"], cwd=repository, check=True)
    assert [(repository / name).read_text() for name in files] == ["speed 7\nname x\n", "colour red\n"]
    with pytest.raises(InputError, match="problem changed"):
        explain(out)


def test_a_run_of_the_release_is_left_as_it_is_and_a_failing_model_loses_nothing(tmp_path, out, server, monkeypatch):
    monkeypatch.chdir(write_problem(tmp_path / "problem").parent)
    stored = (shutil.copytree(ROOT / "tests" / "stored" / "hosted-format-1", out) / "run.db").read_bytes()
    server.respond = lambda _: error(400, "no such model")
    explanation = explain(out, "--json", "--api-base", server.url)
    assert [(one["verdict"], one["without"]["loss"]) for one in explanation["changes"]] == [("gain", 0.597957)]
    assert "no such model" in explanation["notes"][0]
    assert (out / "run.db").read_bytes() == stored


def test_a_seed_that_is_still_the_best_is_scored_by_the_evaluator_of_today(out):
    text = explain(shutil.copytree(ROOT / "tests" / "stored" / "format-1", out))
    assert "no change to explain" in text and "scores that it gives now" in text
