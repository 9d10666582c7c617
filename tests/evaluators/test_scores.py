import json
import sys

import numpy as np
import pytest

import skerry
from skerry import Invalid, Problem, SkerryError
from skerry.catalog import find_problem
from skerry.evaluators.scores import evaluation_of
from skerry.evaluators.scoring.noise import mean_over
from skerry.scoring import score_program
from support.server import chat, rewrite
from support.tools import SEED, Scorer, cli, cli_json, search, traces, write_files, write_problem


@pytest.mark.parametrize(
    "result",
    [float("nan"), float("inf"), None, {}, {"score": None}, True, "3", 10**400, [1, 2]],
    ids=lambda value: str(value)[:9],
)
def test_only_a_finite_number_is_a_score(result):
    with pytest.raises(Invalid):
        evaluation_of(result, {})


def test_metrics_are_strict_json_and_never_part_of_the_score():
    metrics = {"a": np.float32(0.5), "b": np.bool_(True), "c": np.array([1, np.nan]), "timeout": True, "d": {1: (2,)}}
    result = evaluation_of({"score": np.float64(-5), **metrics}, {})
    assert result.score == -5
    assert json.dumps(result.metrics) == '{"a": 0.5, "b": true, "c": [1.0, null], "timeout": true, "d": {"1": [2]}}'


def test_outcomes_tell_whose_fault_it_is():
    def evaluate(program):
        if (value := program.value()) < 0:
            raise Invalid("it is negative")
        return 1 / value

    with Scorer(Problem(SEED, evaluate)) as score:
        results = [
            score(f"def {code}") for code in ("value(): return -1", "value(): return 0", "value(): 1 / 0", "other(): 1")
        ]
    assert [result.outcome for result in results] == ["invalid", "evaluator_error", "error", "error"]
    assert results[0].feedback == "it is negative"
    assert "program.py, line 1" in results[2].feedback
    assert "does not define `value`" in results[3].feedback


@pytest.mark.parametrize(("direction", "sign", "word"), [("maximize", 1, "higher"), ("minimize", -1, "lower")])
def test_one_ranking_everywhere(tmp_path, out, server, direction, sign, word):
    evaluator = (
        "def evaluate(program):\n    v = program.value()\n    return {'score': v, 'ms': -900 * v, 'feedback': 'note'}"
    )
    problem = write_problem(tmp_path / "p", evaluator=evaluator, toml=f'direction = "{direction}"')
    run = search(problem, out, server, samples=300, concurrency=1, stop={"target": 3 * sign})
    best = max((trace["score"] for trace in traces(out)), key=lambda score: sign * score)
    assert sign * best >= 3
    assert (run.status()["stopped"], run.status()["best"]["score"], run.best()[0].score) == ("target", best, best)
    assert json.loads((out / "export" / "manifest.json").read_text())["programs"][0]["score"] == best
    assert all(part in server.requests[-1].prompt for part in (word, "Feedback: note", ", ms "))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"seed.py": "def value():\n    return oops\n"}, "line 2: return oops"),
        ({"evaluator.py": "def evaluate(program):\n    return {}['missing']\n"}, 'evaluator.py", line 2'),
        ({"evaluator.py": "import no_such_module\n"}, "No module named 'no_such_module'"),
        ({"evaluator.py": "def score(program): return 1\n"}, "must define a function `evaluate"),
        ({"evaluator.py": "def evaluate(program, sandbx): return 1\n"}, "Did you mean sandbox?"),
    ],
)
def test_a_broken_problem_is_reported_before_any_request(problem, out, server, files, message):
    with pytest.raises(SkerryError) as failure:
        search(write_files(problem, files), out, server)
    assert message in str(failure.value)
    assert "evaluators/" not in str(failure.value)
    assert server.requests == []


def test_a_stage_rejects_before_the_costly_evaluation(tmp_path):
    evaluator = """
        def stage_sign(program):
            return program.value() > 0

        def evaluate(program):
            return 1 / program.value()
    """
    with Scorer(find_problem(write_problem(tmp_path, evaluator=evaluator))) as score:
        assert score(SEED).feedback == "rejected by stage_sign"
        assert score(SEED.replace("0", "4")).score == 0.25


def test_a_lucky_score_is_not_believed(tmp_path, out, server):
    seed = "import random\n" + SEED.replace("return 0", "return 0.5")
    lucky = "100 * (random.random() > 0.8)"  # the first draw with seed 0 is 0.84, and with seed 1 is 0.13
    server.respond = lambda _: chat(rewrite(lucky))
    problem = write_problem(tmp_path / "p", seed=seed)
    assert search(problem, tmp_path / "undeclared", server, samples=1).best()[0].score == 0.5
    assert search(problem, out, server, samples=1, noise={"confirm": 1}).best()[0].score == 0.5
    (tmp_path / "lucky.py").write_text(seed.replace("0.5", lucky))
    assert cli_json("eval", problem, tmp_path / "lucky.py", "--set", "noise.repeats=2")["score"] == 50


@pytest.mark.parametrize("noise", [{"confirm": 1}, {"repeats": 2, "confirm": 3}])
def test_an_export_scores_the_same_again(tmp_path, out, server, noise):
    server.respond = lambda _: chat(rewrite("5 + random.random()"))
    seed = "import random\n" + SEED.replace("return 0", "return random.random()")
    problem = write_problem(tmp_path / "p", seed=seed)
    search(problem, out, server, samples=1, noise=noise)
    for entry in json.loads((out / "export" / "manifest.json").read_text())["programs"]:
        assert score_program(find_problem(problem), out / "export" / entry["file"], {}).score == entry["score"]


def test_the_largest_scores_are_averaged():
    def evaluate(program):
        return {"score": program.value(), "same": program.value(), "huge": 10**400}

    sources = ["def value(): return -M", "import random\nS = random.random() > 0.5\ndef value(): return M if S else -M"]
    with Scorer(Problem(SEED, evaluate)) as score:
        for source, expected in zip(sources, (-sys.float_info.max, 0), strict=True):
            result = score.runner.run(mean_over(range(2), score.pool, f"M = {sys.float_info.max}\n{source}", None))
            assert result.score == result.metrics["same"] == expected
            json.dumps(result.metrics, allow_nan=False)


def test_metrics_are_capped_and_the_needed_ones_stay():
    many = {f"case {number}": number for number in range(20_000)}
    result = {"score": 1, "log": "x" * 3000, **many, "cost": 2, "depth": 3}
    metrics = evaluation_of(result, {"cost": "minimize"}, ["depth"]).metrics
    assert len(json.dumps(metrics)) < 4100
    assert (metrics["cost"], metrics["depth"], metrics["case 0"]) == (2, 3, 0)
    assert metrics["metrics_dropped"] == len(result) - len(metrics)


def test_several_objectives_give_a_front(out, server):
    def evaluate(program):
        return {"size": (value := program.value()), "cost": abs(value)}

    run = search(Problem(SEED, evaluate, objectives={"size": "maximize", "cost": "minimize"}), out, server, samples=30)
    exported = run.export(front=True)
    assert len(exported) == sum(trace["score"] >= 0 for trace in traces(out)) < 31


def test_the_direction_follows_the_first_objective():
    assert Problem(SEED, len, objectives={"cost": "minimize", "size": "maximize"}).goal == "minimize"


def test_a_child_starts_from_its_parents_construction(tmp_path, out, server):
    evaluator = """
        def evaluate(program, start):
            steps = [*(start or []), program.value()]
            return {"score": len(steps), "solution": steps}

        def verify(solution):
            return len(solution)
    """
    problem = write_problem(tmp_path / "p", evaluator=evaluator)
    (best,) = search(problem, out, server, samples=12, concurrency=1, islands={"count": 1}).best()
    entry = json.loads((out / "export" / "manifest.json").read_text())["programs"][0]
    assert best.score == len(entry["lineage"]) == entry["verified"]["score"] > 2
    assert cli_json("eval", problem, out / "export" / "rank-1.py")["score"] == best.score
    assert cli_json("verify", problem, out / "export" / "rank-1.solution.json")["score"] == best.score


def test_several_files_seeds_data_and_sibling_modules(tmp_path, out, server):
    files = {
        "problem.toml": 'seeds = ["a.py", "b.py"]\nfiles = ["lib/util.py"]',
        "a.py": "from lib.util import K\ndef value():\n    return K\n",
        "b.py": "from lib.util import K\ndef value():\n    return K + 1\n",
        "lib/util.py": "K = 1\n",
        "helper.py": "def scale():\n    return float(open('scale.txt').read())\n",
        "scale.txt": "10",
        "evaluator.py": "import helper\ndef evaluate(program):\n    return program.value() * helper.scale()\n",
    }
    problem = write_files(tmp_path / "p", files)
    server.respond = lambda _: chat("<<<<<<< SEARCH\nK = 1\n=======\nK = 5\n>>>>>>> REPLACE")
    (best,) = search(problem, out, server, samples=1).best()
    assert [trace["score"] for trace in traces(out)[:2]] == [20, 10]
    assert best.score in (50, 60)
    assert cli_json("eval", problem, out / "export" / "rank-1", cwd="/")["score"] == best.score
    write_files(problem, {"scale.txt": "11"})
    assert "file scale.txt" in cli("run", problem, "--out", out, status=2).stderr


def test_the_holdout_is_exported_and_never_shown(out, server):
    problem = Problem(SEED, lambda program: program.value(), holdout=lambda program: 777000 + program.value())
    run = search(problem, out, server, samples=6)
    assert run.status()["best"]["holdout"] == 777000 + run.best()[0].score
    assert not any("77700" in request.prompt for request in server.requests)
    assert skerry.Run.open(out).dataframe()["holdout"].count() >= 5
