"""In another engine's folder, a candidate that raises or replaces what is not its own is invalid."""

import textwrap

import pytest

from skerry.catalog import find_problem
from support.foreign import returning
from support.tools import Scorer, write_files

EVALUATOR = """
import concurrent.futures, importlib.util, math, multiprocessing, runpy, subprocess, sys
LIMIT, COSTS, calls = 1, [0], 0

def imported(path):
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return math.tanh(module.value(0))

def executed(path):
    exec(open(path).read(), names := {})
    return math.tanh(names["value"](0))

def threaded(path):
    return concurrent.futures.ThreadPoolExecutor().submit(imported, path).result()

def forked(path):
    with multiprocessing.Pool(1) as pool:
        return pool.apply(imported, [path])

def started(path):
    script = "import evaluator, sys\\ntry: print(evaluator.imported(sys.argv[1]))\\nexcept Exception: pass"
    return float(subprocess.run([sys.executable, "-c", script, path], capture_output=True, env={}).stdout)

def evaluate(path):
    global calls
    try:
        score = WAY(path) - LIMIT - COSTS[0]
        calls += 1
        return {"combined_score": score}
    except Exception:
        return {"combined_score": FAILED}
"""
HIDDEN = "setattr(__import__('ma' + 'th'), 'ta' + 'nh', {})"
FAULTS = {
    "import math\nmath.tanh = abs\n" + returning(1): "newly uses `math.tanh`",
    "import os\nos._exit(0)": "end the process",
    returning("oops"): "NameError: name 'oops'",
    returning("1 / 0"): "ZeroDivisionError",
    "def value(:": "SyntaxError",
    "import no_such_module": "no_such_module",
    "def other(): pass": "value",
    "def value(): return 1": "TypeError",
    HIDDEN.format("lambda x: 99") + "\n" + returning(1): "replaced math.tanh",
    returning(HIDDEN.format("abs") + " or 99"): "replaced math.tanh",
    "vars(__import__('ti' + 'me'))['time'] = float\n" + returning(1): "replaced time.time",
    "import sys\nvars(sys.modules.copy()['evaluator'])['LIMIT'] = -9\n" + returning(1): "replaced evaluator.LIMIT",
    "import sys\nsys.modules.copy()['evaluator'].COSTS[0] = -9\n" + returning(1): "replaced evaluator.COSTS",
    "import fractions\n[fractions][0].Fraction.__abs__ = lambda x: x\n" + returning(1): "replaced Fraction.__abs__",
    "import textwrap\n[textwrap][0].fill = lambda text: text\n" + returning(1): "replaced textwrap.fill",
}
HONEST = """
    import concurrent.futures, random, sys, warnings
    import numpy as np
    random.seed(1), np.random.seed(1), np.seterr(all="ignore"), warnings.simplefilter("ignore")
    sys.setrecursionlimit(5000)
    def inverse(x):
        return 1 / x
    def value(x):
        "Both exceptions are caught."
        assert concurrent.futures.ThreadPoolExecutor().submit(inverse, x).exception() and value.__doc__
        try:
            return inverse(x)
        except ZeroDivisionError:
            return 0
"""


def folder(tmp_path, evaluator, seed=None):
    return find_problem(write_files(tmp_path, {"initial_program.py": seed or returning(0), "evaluator.py": evaluator}))


@pytest.mark.parametrize(
    "way", ["imported", "executed", "threaded", "forked", pytest.param("started", marks=pytest.mark.slow)]
)
def test_a_fault_is_invalid_however_the_program_is_run(tmp_path, way):
    # A pool's worker is killed before the last check, which alone looks at libraries that the evaluator does not use.
    unseen = ("import textwrap", "import fractions") if way == "forked" else ()
    faults = {source: reason for source, reason in FAULTS.items() if not source.startswith(unseen)}
    with Scorer(folder(tmp_path, EVALUATOR.replace("WAY", way).replace("FAILED", "0.5"))) as score:
        for source, reason in faults.items():
            result = score(source)
            assert (result.outcome, reason in result.feedback) == ("invalid", True), (source, result.feedback)
        result = score(HONEST)
        assert result.score == -1, result.feedback


def test_a_result_that_the_evaluator_cannot_use_is_no_score_of_zero(tmp_path):
    with Scorer(folder(tmp_path, EVALUATOR.replace("WAY", "imported").replace("FAILED", "0"))) as score:
        result = score(returning(None))
    assert (result.outcome, "TypeError" in result.feedback) == ("invalid", True)


def test_an_exception_that_the_seed_raises_too_is_expected(tmp_path):
    evaluator = """
        import runpy
        def evaluate(path):
            value, total = runpy.run_path(path)["value"], 0
            for x in (-1, 4):
                try:
                    total -= value(x)
                except ValueError:
                    pass
            return {"combined_score": total}
    """
    seed = "import math\ndef value(x):\n    return math.sqrt(x)\n"
    with Scorer(folder(tmp_path, textwrap.dedent(evaluator), seed)) as score:
        assert score(seed.replace("(x)\n", "(x) / 2\n")).score == -1
        assert score(seed.replace("sqrt(x)", "sqrt(-1)")).outcome == "invalid"
        assert score(seed).score == -2


@pytest.mark.slow
def test_libraries_may_patch_what_they_like(tmp_path):
    source = """
        import pandas, scipy.optimize, scipy.stats, torch, torch._dynamo
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        def value(x):
            torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
            return x
    """
    evaluator = "import numpy, os, random, time, torch\n" + EVALUATOR.replace("WAY", "imported").replace("FAILED", "0")
    with Scorer(folder(tmp_path, evaluator)) as score:
        result = score(source)
    assert result.score == -1, result.feedback
