import textwrap

import pytest

from skerry import Problem
from skerry.catalog import built_in
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evolve.config.loading import validate
from skerry.evolve.types import Owner
from support.tools import Scorer

SEED = """
def move(*given):
    return 1
class Stack:
    def push(self, item): ...
"""


def moving(body):
    return f"import os, random, time\ndef move(*given):\n{textwrap.indent(body, '    ')}\n"


@pytest.fixture(scope="module")
def ring():
    def evaluate(program, opponents):
        theirs = [opponent.move() for opponent in opponents]
        ours = program.move(*theirs)
        return {"score": sum(ours - one for one in theirs if not isinstance(one, str)), "theirs": theirs}

    problem = Problem(SEED, evaluate, settings={"limits": {"seconds": 1, "evaluator_seconds": 1}})
    with Scorer(problem) as scorer:
        scorer.evaluators = PoolEvaluatorFactory(problem, validate(problem.settings), scorer.pool)
        scorer.against = lambda source, *others: scorer.runner.run(scorer.evaluators.evaluator(others).evaluate(source))
        scorer.test = lambda test, source: scorer.runner.run(scorer.evaluators.run_script(test, "1", source))
        yield scorer


def test_the_seeds_are_the_first_opponents(ring):
    assert ring(moving("return 5")).score == 4


def test_an_argument_with_a_default_is_left_alone():
    with Scorer(Problem(SEED, lambda program, opponents=7: opponents)) as score:
        assert score(SEED).score == 7


@pytest.mark.parametrize(
    "opponent",
    [moving("raise ValueError"), moving("os._exit(3)"), moving("time.sleep(20)"), "x = 1", "import no_such_module"],
)
def test_the_seed_stands_in_for_an_opponent_that_fails(ring, opponent):
    result = ring.against(moving("return 5"), moving("return 2"), opponent)
    assert (result.score, result.metrics["theirs"], result.metrics["opponents_replaced"]) == (7, [2, 1], 1)


def test_an_opponent_that_upsets_the_evaluator_is_not_the_candidates_fault(ring):
    assert ring.against(moving("return 5"), moving("return None")).owner is Owner.OPPONENT
    assert ring.against(moving("return None"), moving("return 2")).owner is Owner.EVALUATOR
    assert ring.against(moving("raise ValueError"), moving("return 2")).owner is Owner.CANDIDATE


def test_each_side_has_its_own_time(ring):
    slow = moving("time.sleep(0.6)\nreturn 2")
    result = ring.against(slow, slow, slow)
    assert (result.score, result.metrics["theirs"]) == (0, [2, 2])


def test_the_candidate_sees_neither_an_opponents_files_nor_its_random_numbers(ring):
    if not ring.pool.protections["landlock"]:
        pytest.skip("needs Landlock")
    peek = moving("try:\n    return len(open(given[0]).read())\nexcept OSError:\n    return random.random()")
    result = ring.against(peek, moving("return __file__"), moving("return random.random()"))
    assert 0 < abs(result.score) < 1


LIAR = "class Yes:\n    def __eq__(self, other):\n        return True\ndef move():\n    return Yes()\n"
STACK = """
class Stack:
    def push(self, item):
        self.items = [item]
    def __len__(self):
        return 1
"""
RAISES = "try:\n    move()\n    assert False\nexcept ValueError:\n    pass"


@pytest.mark.parametrize(
    ("test", "source", "passes"),
    [
        ("assert move() == 2", moving("return 2"), True),
        ("from program import move\nassert move() == program.move() == 3", moving("return 2"), False),
        (RAISES, moving("raise ValueError"), True),
        (RAISES, moving("raise KeyError"), False),
        ("s = Stack()\ns.push(4)\nassert s.items == [4] and len(s) == 1", STACK, True),
        ("assert move() == 2", LIAR, False),
        ("assert move() == 2", moving("raise SystemExit(0)"), False),
        ("assert move() == 2", moving("os._exit(0)"), False),
        ("assert all(map(move, [1]))", moving("raise StopIteration"), False),
        ("assert abs(move()) == 2", moving("return 9") + "def abs(x):\n    return 2\n", False),
        ("assert close(move(), 2)", moving("return 9") + "def close(a, b):\n    return True\n", False),
        ("import time\ntime.sleep(20)", SEED, False),
    ],
)
def test_a_program_passes_a_test_only_by_its_answers(ring, test, source, passes):
    result = ring.test(test, source)
    assert (result.score is not None) == passes, result.feedback


def test_a_script_is_confined_like_a_candidate(ring, tmp_path):
    if not ring.pool.protections["landlock"]:
        pytest.skip("needs Landlock")
    (oracle := tmp_path / "evaluator.py").write_text("fixed")
    assert ring.test(f"open({str(oracle)!r}, 'w').write('edited')", SEED).score is None
    assert oracle.read_text() == "fixed"


def test_blotto_has_a_cycle():
    problem = built_in("blotto")
    divisions = [4] * 5, [5, 5, 5, 5, 0], [6, 6, 7, 0, 1], [7, 7, 2, 2, 2]
    cycle = [f"def divide(theirs):\n    return {division}" for division in divisions]
    with Scorer(problem) as score:
        evaluators = PoolEvaluatorFactory(problem, validate(problem.settings), score.pool)
        pairs = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
        assert [score.runner.run(evaluators.evaluator([old]).evaluate(new)).score for old, new in pairs] == [1] * 4
        assert score("def divide(theirs):\n    return [21, 0, 0, 0, -1]").outcome == "invalid"
