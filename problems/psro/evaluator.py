"""The meta-solver of PSRO. The program sees only payoff tables, and a full best response scores its mixtures."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers
from skerry.problems.shared.poker import KUHN, LEDUC, Player, Rules, game_of

ITERATIONS = 40
SEARCH = (KUHN._replace(ranks=6), LEDUC)
HELD_OUT = (KUHN._replace(ranks=9), LEDUC._replace(ranks=4))
_FLOOR = 1e-12  # below this, a difference is rounding


def evaluate(program: Any) -> dict[str, Any]:
    kuhn, leduc = curves = [solve(program, rules) for rules in SEARCH]
    return {"score": _score(curves), "kuhn": kuhn[-1], "leduc": leduc[-1], "solution": leduc}


def holdout(program: Any) -> float:
    return _score([solve(program, rules) for rules in HELD_OUT])


def draw(solution: list[float]) -> str:
    return svg.steps(solution, "exploitability on Leduc of each training mixture, then of the final one")


def solve(program: Any, rules: Rules) -> list[float]:
    """The exploitability of the training mixtures in each iteration, followed by that of the final mixtures."""
    game = game_of(rules)
    # A population has a row for each policy, in sequence form, where mixing policies is averaging rows.
    populations = [player.reach(player.policy(np.zeros(player.legal.shape)))[None] for player in game.players]
    curve = []
    for t in range(1, ITERATIONS + 2):
        table = populations[0] @ game.payoff @ populations[1].T
        first, second = (
            _mixture(program, payoffs, t) @ population
            for payoffs, population in zip((table, -table.T), populations, strict=True)
        )
        payoffs = (game.payoff @ second, -(first @ game.payoff))
        values = [player.values(payoff, None) for player, payoff in zip(game.players, payoffs, strict=True)]
        curve.append(float(values[0][0] + values[1][0]) / 2)
        responses = map(_best_response, game.players, values)
        populations = [np.vstack(pair) for pair in zip(populations, responses, strict=True)]
    return curve


def _mixture(program: Any, payoffs: np.ndarray, t: int) -> np.ndarray:
    given = program.training_mixture(payoffs, t) if t <= ITERATIONS else program.final_mixture(payoffs)
    weights = numbers(given, "the weights", (len(payoffs),))
    if weights.max() <= 0 or weights.min() < -1e-9 * weights.max():  # A linear program may miss 0 by a little.
        raise Invalid("the weights must not be negative, and one must be positive")
    weights = np.maximum(weights, 0) / weights.max()
    return np.asarray(weights / weights.sum())


def _best_response(player: Player, values: np.ndarray) -> np.ndarray:
    """Actions that are equally good are equally likely, so that rounding does not choose among them."""
    choices = np.where(player.legal, values[1:].reshape(-1, 3), -np.inf)
    return player.reach(player.policy((choices >= choices.max(1, keepdims=True) - _FLOOR).astype(float)))


def _score(curves: Sequence[Sequence[float]]) -> float:
    return math.log10(max(fmean(curve[-1] for curve in curves), _FLOOR))
