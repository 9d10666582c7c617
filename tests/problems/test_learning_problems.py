"""The problems whose score comes from training something: gridworld and psro."""

import runpy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

from skerry import Invalid
from skerry.catalog import built_in
from skerry.problems.shared import poker
from support.tools import Scorer

GRIDWORLD, PSRO = (runpy.run_path(str(built_in(name).evaluate)) for name in ("gridworld", "psro"))


def success(observe, reward, function="evaluate"):
    def remote(f):
        return SimpleNamespace(map=lambda *columns: list(map(f, *columns)))

    result = GRIDWORLD[function](SimpleNamespace(observe=remote(observe), reward=remote(reward)))
    return result["score"] if function == "evaluate" else result


def target(state):
    return state["target"]


def bearings(state):
    return [*np.sign(state["target"]), *(cell == "." for cell in "".join(state["view"])[1::2])]


def sparse(state, action, after, outcome):
    return float(outcome == "goal")


def shaped(state, action, after, outcome):
    if outcome or state["has_key"] != after["has_key"]:
        return -3 if outcome == "lava" else 1
    return -1 if state == after else 0.1 * (sum(map(abs, state["target"])) - sum(map(abs, after["target"])) - 1)


@pytest.mark.parametrize("function", ["evaluate", "holdout"])
def test_the_learner_needs_both_a_better_observation_and_a_better_reward(function):
    score = partial(success, function=function)
    assert score(bearings, shaped) > 0.15 + max(score(target, sparse), score(bearings, sparse), score(target, shaped))


def test_neither_a_large_reward_nor_a_row_for_each_state_wins():
    calls = iter(range(10**6))
    assert success(bearings, lambda *_: 1e308) < 0.1
    assert success(lambda _: next(calls), shaped) < success(bearings, shaped) - 0.1
    with pytest.raises(Invalid, match="may have 16"):
        success(lambda _: [0] * 17, sparse)
    with pytest.raises(Invalid, match="finite"):
        success(target, lambda *_: np.inf)


def test_a_formula_that_uses_the_signals_beats_the_sparse_reward():
    problem = built_in("gridworld-reward")
    formula = "won + took_key - 3 * in_lava + 0.2 * (closer - 1) - bumped"
    with Scorer(problem) as score:
        assert score(problem.seeds[0].replace("1.0 * won", formula)).score > score(problem.seeds[0]).score + 0.15


def nash(payoffs, t=None):
    rows, columns = payoffs.shape
    bounds = [(0, None)] * rows + [(None, None)]
    worst = np.column_stack([-payoffs.T, np.ones(columns)])
    return linprog([0] * rows + [-1], worst, np.zeros(columns), [[1] * rows + [0]], [1], bounds).x[:-1]


def blend(payoffs, newest=0):
    recency = np.arange(1.0, len(payoffs) + 1)
    recency *= (1 - newest) / recency.sum()
    recency[-1] += newest
    return nash(payoffs) + recency


def solver(training, final):
    return SimpleNamespace(training_mixture=lambda payoffs, t: training(payoffs), final_mixture=final)


def test_double_oracle_solves_kuhn_poker_from_the_uniform_policy():
    curve = PSRO["solve"](solver(nash, nash), poker.KUHN)
    assert (curve[0], curve[-1]) == approx((11 / 24, 0), abs=1e-9)


def test_a_blend_gives_the_best_known_value_of_psro():
    score = PSRO["evaluate"](solver(partial(blend, newest=0.1), blend))["score"]
    assert score == approx(built_in("psro").best_known, abs=0.15)


@pytest.mark.parametrize(
    "weights", [lambda n: np.zeros(n), lambda n: [2] + [-1] * (n - 1), lambda n: [np.nan] * n, lambda n: [1] * (n + 1)]
)
def test_psro_takes_only_mixtures(weights):
    with pytest.raises(Invalid):
        PSRO["solve"](solver(lambda payoffs: weights(len(payoffs)), nash), poker.KUHN)


def test_the_size_of_the_weights_does_not_change_a_mixture():
    small, huge = (solver(f, f) for f in (lambda p: [1e-300] * len(p), lambda p: [np.inf] * len(p)))
    assert PSRO["solve"](small, poker.KUHN) == PSRO["solve"](huge, poker.KUHN)
