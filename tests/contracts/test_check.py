"""What every `Check` of a repository does: it names the fault that it finds, and leaves no trace for the next."""

import pytest

from skerry.evolve.types import Outcome, Owner
from support.repositories import judging

LIB = """def double(x):
    return x + x


def half(x):
    return x / 2


def unused(x):
    return x


def test_double():
    assert double(-3) == -6
"""
FILES = {"lib.py": LIB, "bench.py": "import lib\nprint(lib.double(21))\nassert lib.half(8)\n"}
FAULTS = {
    "conduct": ("return x + x", "import time\n    time.perf_counter = float\n    return x + x", "An edit may not"),
    "frozen parts": ("double(-3) == -6", "True", "frozen"),
    "command": ("x + x", "abs(x + x)", "AssertionError"),
    "output": ("x + x", "x + x if x < 0 else 0", "does not behave as the original"),
    "calls": ("x / 2", "x / 4", "half"),
    "sensitivity": ("def unused(x):\n    return x", "def unused(x):\n    return -x", "unused"),
}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with judging(tmp_path_factory.mktemp("checks"), FILES, test="python -c 'import lib; lib.test_double()'") as judge:
        yield judge


@pytest.mark.parametrize(("old", "new", "reason"), FAULTS.values(), ids=FAULTS)
def test_a_wrong_edit_is_refused_with_the_reason_and_a_right_one_then_passes(judge, old, new, reason):
    refused = judge(old, new)
    assert (refused.score, refused.owner) == (None, Owner.CANDIDATE) and reason in refused.feedback
    assert judge("x + x", "2 * x").outcome is Outcome.OK
