"""What pruning drops and what it keeps, on programs that state their own time."""

import asyncio
import math

import pytest

from skerry import Problem, Settings
from skerry.engine.pruning import keeps_the_gain
from skerry.evolve.changes.cached_evaluator import CachedEvaluator
from skerry.evolve.changes.pruning import pruned
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.types import Evaluation, Outcome
from support.tools import program

SEED = (
    "".join(f"def {name}():\n    return 100\n\n\n" for name in "abcde")
    + "def cost():\n    return a() + b() + c() + d() + e()\n"
)


def with_bodies(source=SEED, **bodies):
    for name, body in bodies.items():
        source = source.replace(f"def {name}():\n    return 100", f"def {name}():\n    {body}")
    return source


def cost_of(source):
    exec(source, names := {})
    return names["cost"]()


def prune(winner, seed=SEED, deadline=math.inf):
    async def evaluate(source):
        try:
            ratio = cost_of(winner) / cost_of(source)
        except NameError:
            return Evaluation(Outcome.ERROR)
        return Evaluation(Outcome.OK, ratio, {"speedup": ratio, "speedup_interval": [ratio, ratio]})

    evaluator = CachedEvaluator(
        evaluate, lambda source: fingerprint(source, "p.py"), Problem(seed, len, benchmark=len), Settings()
    )
    source, is_complete = asyncio.run(pruned(seed, winner, "p.py", evaluator, deadline))
    assert is_complete == (deadline == math.inf)
    return source


def test_idle_edits_reformatting_and_unused_code_go():
    winner = with_bodies(a="unused = 0\n    return 1", b="return h() * 100", c="# Costly.\n\n    return (100)")
    winner = "import os\n\n\ndef h():\n    return 1\n\n\ndef spare():\n    return os\n\n\n" + winner.replace(
        "\n\n\ndef e", "\n\ndef e"
    )
    assert prune(winner) == with_bodies(a="return 1")


def test_a_gain_keeps_its_helper_and_its_import():
    gain = "import math\n\n\ndef h():\n    return math.e\n\n\n" + with_bodies(a="return h()")
    assert prune(with_bodies(gain, b="return 50 * 2")) == gain


def test_small_gains_that_pay_together_stay():
    gains = with_bodies(a="return 94", b="return 94", c="return 94", d="return 94")
    assert prune(with_bodies(gains, e="return 50 * 2")) == gains


def test_changes_that_pay_only_together_stay():
    seed = SEED.replace("a() + b()", "max(a(), b())")
    gains = with_bodies(seed, a="return 1", b="return 1")
    assert prune(with_bodies(gains, c="return 50 * 2"), seed) == gains


def test_a_guard_and_the_clearing_of_a_cache_stay_though_no_check_needs_them():
    gain = with_bodies(
        a="if not cost:\n        return 0\n    return _CACHE.get(0, 1)", e="_CACHE.clear()\n    return 100"
    )
    gain = f"_CACHE = {{}}\n\n\n{gain}"
    assert prune(with_bodies(gain, b="return 50 * 2")) == gain


def test_with_no_time_only_the_layout_is_put_back():
    winner = with_bodies(a="return 1", b="return 50 * 2")
    assert prune(with_bodies(winner, c="return (100)"), deadline=0) == winner


@pytest.mark.parametrize(("speedup", "keeps"), [(1.32, False), (1.45, True)])
def test_a_pruned_program_that_measures_slower_is_not_saved_by_a_wide_interval(speedup, keeps):
    winner = program(1, 1.48, metrics={"speedup_interval": [1.45, 1.51]})
    smaller = Evaluation(Outcome.OK, speedup, {"speedup": speedup, "speedup_interval": [1.1, 1.6]})
    assert keeps_the_gain(smaller, winner, Timing()) == keeps
