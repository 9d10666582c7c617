"""No lucky program wins, and no program that fails what the search never saw."""

import json
from itertools import count

import pytest

import skerry
from skerry.evolve.errors import InputError
from support.repositories import write_repository
from support.server import rewrite
from support.tools import SEED, cli, query, write_files, write_problem

# The noise depends on the program and the random seed alone, so each test has one outcome.
NOISY = """
    import random

    def evaluate(program, source):
        return program.value() + random.Random(f"{source}{program.draw()}").gauss(0, 1)
"""
DRAWING = f"import random\ndraw = random.random\n{SEED}"
SLOW = "import time\n\n\ndef work(size):\n    time.sleep(0.1)\n    return size\n"
QUICK = {"precision": 0.1, "max_pairs": 10}


def run(problem, out, replies, **settings):
    waiting = iter(replies)
    settings = {"samples": len(replies), "concurrency": 1, "workers": 1, "quiet": True, **settings}
    return skerry.run(problem, out, model=lambda _: next(waiting), **settings)


def fenced(*bodies):
    return [f"```python\ndef work(size):\n    {body}\n```" for body in bodies]


@pytest.mark.parametrize("noise", [{}, {"repeats": 3}, {"confirm": 0}])
def test_worse_children_never_win_by_luck(tmp_path, out, noise):
    problem = write_problem(tmp_path / "p", seed=DRAWING, evaluator=NOISY)
    finished = run(problem, out, [rewrite(-0.1 - number / 1000) for number in range(40)], noise=noise)
    assert finished.best()[0].id == 0 and "seed" in finished.status()["verdict"]
    assert (out / "export/rank-1.py").read_text() == DRAWING


def test_a_real_gain_has_fresh_means_and_an_interval_and_its_equal_is_no_record(tmp_path, out):
    problem = write_problem(tmp_path / "p", seed=DRAWING, evaluator=NOISY)
    status = run(problem, out, [rewrite(9), rewrite("9 + 0")]).status()
    assert status["best"]["id"] == 1 and sum(tally["records"] for tally in status["operators"].values()) == 1
    assert "fresh runs it scores" in status["verdict"] and "interval" in cli("status", out).stdout
    (best, *_), stored = json.loads((out / "export/manifest.json").read_text())["programs"], status["best"]["score"]
    assert best["verdict"] == status["verdict"] and best["metrics"]["score_seeds"][0] >= 1000
    assert f"{stored!r}" in cli("eval", problem, out / "export/rank-1.py").stdout
    assert run(problem, out, [], samples=2).status()["best"]["score"] == stored


def test_noise_that_only_a_child_brings_is_found_at_the_end(problem, out):
    lottery = "__import__('random').random() - 0.8"  # Its first draw with the random seed 0 is 0.84.
    finished = run(problem, out, [rewrite(lottery)])
    assert finished.best()[0].id == 0 and "Attempt 1 led, and does not hold" in finished.status()["verdict"]
    assert query(out, "SELECT json_extract(body, '$.score') > 0 FROM journal WHERE topic = 'replaced' AND attempt = 1")[
        0
    ] == (1,)


def test_a_lucky_construction_that_verifies_keeps_its_score(tmp_path, out):
    evaluator = (
        "verify = float\ndef evaluate(program):\n    return {'score': (found := program.value()), 'solution': found}"
    )
    problem = write_problem(
        tmp_path / "p", evaluator=evaluator.replace("verify = float", "verify = lambda found: found")
    )
    finished = run(problem, out, [rewrite("__import__('random').random() - 0.8")])
    assert finished.best()[0].score == pytest.approx(0.0444, abs=1e-4) and finished.status()["verdict"] is None


def test_confirmation_applies_beside_a_models_tests(tmp_path, out):
    problem = write_problem(tmp_path / "p", seed=DRAWING, evaluator=NOISY)
    numbers, seen = count(5, 20), []

    def model(messages):
        return (
            "```python\nassert value() >= 0\n```" if "new tests" in messages[-1]["content"] else rewrite(next(numbers))
        )

    settings = {"strategy": "cocoevo", "noise": {"confirm": 3}, "concurrency": 1, "workers": 1, "quiet": True}
    skerry.run(problem, out, model=model, samples=1, callbacks=[seen.append], **settings)
    assert seen[0].metrics["score_seeds"] == [1, 3]


def test_an_export_of_an_interrupted_run_tries_its_best_first(tmp_path, out):
    def interrupt(attempt):
        if attempt.id == 30:
            raise RuntimeError

    problem = write_problem(tmp_path / "p", seed=DRAWING, evaluator=NOISY)
    with pytest.raises(RuntimeError):
        run(problem, out, [rewrite(-0.1 - n / 1000) for n in range(40)], noise={"confirm": 0}, callbacks=[interrupt])
    stopped = skerry.Run.open(out)
    assert stopped.best()[0].id > 0 and "no fresh runs" in stopped.status()["verdict"]
    assert stopped.export()[0].read_text() == DRAWING


@pytest.mark.slow
def test_a_metric_of_pure_noise_gives_an_empty_patch_and_the_reason(tmp_path, out):
    benchmark = """
        import lib, os, random
        print('loss:', random.Random(open('lib.py').read() + os.environ['SKERRY_SEED']).random())
    """
    problem = write_repository(tmp_path, {"lib.py": SLOW, "bench.py": benchmark}, metric="loss: (.*)")
    run(problem, out, fenced(*(f"return size + 0 * {number}" for number in range(16))))
    said = cli("export", out, "--patch", tmp_path / "best.patch").stderr
    assert not (tmp_path / "best.patch").read_text() and "noise" in said and "patch is empty" in said


@pytest.mark.slow
def test_a_gain_that_the_holdout_does_not_confirm_is_not_the_patch(tmp_path, out):
    files = {"lib.py": SLOW, "bench.py": "import lib\nlib.work(2)", "other.py": "import lib\nprint(lib.work(2**40))"}
    problem = write_repository(tmp_path, files, "lib.py:work", holdout="python other.py")
    replies = fenced(
        "time.sleep(0.05)\n    return size",
        "time.sleep(0.1 * (size > 2**30))\n    return size",
        "return size if size < 2**30 else 0",
    )
    status = run(problem, out, replies, timing=QUICK).status()
    assert status["best"]["id"] == 1 and "on the holdout" in status["verdict"] and "calls" in status["verdict"]
    assert (out / "export/rank-1.patch").read_text().startswith(f"Skerry's attempt 1: {status['verdict']}")
    assert query(out, "SELECT outcome, score FROM attempts WHERE id > 1") == [("ok", 1), ("invalid", None)]
    assert "2**40" not in str(query(out, "SELECT feedback FROM attempts"))


@pytest.mark.slow
def test_remembering_the_benchmarks_calls_is_no_gain(tmp_path, out):
    files = {"lib.py": SLOW.replace("0.1", "0.02"), "bench.py": "import lib\nfor _ in range(6):\n    lib.work(2)"}
    problem, seen = write_repository(tmp_path, files, "lib.py:work"), []
    reply = "```python\nimport functools\n@functools.cache\ndef work(size):\n    time.sleep(0.02)\n    return size\n```"
    assert run(problem, out, [reply], timing=QUICK, callbacks=[seen.append]).best()[0].id == 0
    assert seen[0].score == 1 and "remembering" in seen[0].feedback


@pytest.mark.slow
def test_a_run_whose_checks_cannot_fail_asks_no_model(tmp_path, out):
    problem = write_repository(tmp_path, {"lib.py": SLOW, "bench.py": "import lib"}, "lib.py:work")
    with pytest.raises(InputError, match=r"lib\.py:work returns at once.*Add a test"):
        run(problem, out, [], samples=1)
    write_files(tmp_path / "repo", {"bench.py": "import lib\nlib.work(1)"})
    prompts = []
    skerry.run(
        problem, out, model=lambda messages: prompts.append(messages[-1]["content"]) or "", samples=1, quiet=True
    )
    assert "must be the original's" in prompts[0] and "who is calling" in prompts[0]
