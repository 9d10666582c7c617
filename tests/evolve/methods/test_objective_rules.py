import pytest
from pytest import approx

from skerry.evolve.methods.epochs import parsing
from skerry.evolve.methods.epochs.scorer import agreement
from skerry.evolve.methods.epochs.verdicts import cure_reward, program_fitness, select_tests

TABLE = [[1, 1, 1, 0], [1, 1, 1, 0], [1, 0, 1, 0], [1, 0, 0, 1]]


@pytest.mark.parametrize(
    ("passed", "correct", "reward"),
    [
        ([1, 1, 0, 0, 0, 1], [1, 1, 0, 0, 0, 0], 0.75),
        ([1, 1, 1, 1], [1, 0, 0, 0], 0),
        ([1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], -0.25),
        ([0, 1, 1], [1, 0, 0], -1),
        ([0, 0, 0], [1, 0, 0], 0),
        ([1, 1], [1, 1], 1),
        ([1, 0], [1, 1], -1),
    ],
)
def test_cures_reward(passed, correct, reward):
    assert cure_reward(passed, correct) == approx(reward)


def test_programs_that_agree_are_fitter():
    assert [program_fitness(row, TABLE) for row in TABLE] == approx([0.53033, 0.53033, 0.25, 0.25], abs=1e-5)


def test_tests_are_kept_by_layer_and_confidence():
    # Their confidences are 1, 0.68, 0.84 and 0.16, with a mean of 0.67. Their entropies are 0, 1, 0.81 and 0.81.
    assert select_tests(TABLE, 1) == select_tests(TABLE, 4) == [0, 1, 2]
    assert select_tests([[1, 1], [1, 1], [1, 0]], 1) == [0, 1]
    # The second test is passed by fewer programs than the third, and tells them apart no better.
    assert select_tests([[1, 1, 1], [1, 1, 1], [1, 0, 1], [1, 1, 1], [0, 1, 0], [1, 0, 0]], 1) == [0, 2]
    assert select_tests([[0, 0]], 2) == select_tests([[]], 2) == []


def test_agreement_ranks_a_rejected_program_last():
    assert agreement([1, 3, 2, 9], [1, 2, 3, None]) == approx((2 / 6, -1, -2 / 3))
    assert agreement([1, 2, None], [10, 20, None]) == approx((1, 0, -13.5))


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("def f(x):\n    return 0\nassert f(1)==1\nassert f(1) == 1  # again\nprint('ok')", ["assert f(1) == 1"]),
        ("import math\nfrom mine import f\nassert f(math.e)", ["import math\nassert f(math.e)"]),
        ("def test_a():\n    'Both.'\n    assert f(1)\n    assert f(2)\ntest_a()", ["assert f(1)", "assert f(2)"]),
        ("Here are some:\n  assert f(2) == 4\nassert f(", ["assert f(2) == 4"]),
        ("def test():\n    x = 2\n    assert f(x)\ndef test_b(", ["def test():\n    x = 2\n    assert f(x)\ntest()"]),
        ("x = 2\nassert f(x)\nassert f(3) = 1\nassert f(4)", ["x = 2\nassert f(x)", "x = 2\nassert f(4)"]),
        ("I cannot.", []),
    ],
)
def test_tests_are_found_in_what_models_write(code, tests):
    assert parsing.tests_in([code], {"f"}) == tests


def test_a_scorer_is_found_without_its_demonstration():
    code = "def f():\n    return 1\ndef score(program):\n    return program.f()\nprint(score(None))"
    assert parsing.scorer_in([code, "f()"], {"f"}) == "def score(program):\n    return program.f()"
