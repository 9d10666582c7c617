"""The rules of counterfactual regret minimisation, scored by a full best response."""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers
from skerry.problems.shared.poker import KUHN, LEDUC, Game, Rules, game_of

ITERATIONS = 200
HELD_OUT = (KUHN._replace(ranks=5), LEDUC._replace(ranks=4))
_FLOOR = 1e-12  # below this, a difference is rounding


def evaluate(program: Any) -> dict[str, Any]:
    kuhn, leduc = curves = [solve(program, rules) for rules in (KUHN, LEDUC)]
    return {"score": _score(curves), "kuhn": kuhn[-1], "leduc": leduc[-1], "solution": leduc}


def holdout(program: Any) -> float:
    return _score([solve(program, rules) for rules in HELD_OUT])


def draw(solution: list[float]) -> str:
    return svg.steps(np.log10(np.maximum(solution, _FLOOR)), "log exploitability on Leduc, by iteration")


def solve(program: Any, rules: Rules) -> list[float]:
    """The average policy's exploitability at every tenth iteration. The players take turns to update."""
    game = game_of(rules)
    regrets = [np.zeros(player.legal.shape) for player in game.players]
    policies = [player.policy(np.zeros(player.legal.shape)) for player in game.players]
    played = [np.zeros(player.legal.shape) for player in game.players]
    curve, total = [], Fraction(0)
    for t in range(1, ITERATIONS + 1):
        total += (weight := _weight(program.average_weight(t)))
        share = float(weight / total) if total else 0
        for turn, player in enumerate(game.players):
            reached = player.reach(policies[turn])[1:].reshape(player.legal.shape)
            played[turn] = (1 - share) * played[turn] + share * reached
            instant = game.regrets(turn, policies)
            regrets[turn] = numbers(program.update_regrets(regrets[turn], instant, t), "the regrets", instant.shape)
            weights = numbers(program.action_weights(regrets[turn], instant, t), "the action weights", instant.shape)
            policies[turn] = player.policy(weights)
        if t % 10 == 0:
            curve.append(_exploitability(game, played))
    return curve


def _weight(value: Any) -> Fraction:
    """The weight is kept exact, since only its share of the total counts and an integer may pass any float."""
    if (rounded := float(numbers(value, "the average weight", ()))) < 0:
        raise Invalid("the average weight must not be negative")
    return Fraction(value if isinstance(value, int) else rounded)


def _exploitability(game: Game, played: Sequence[np.ndarray]) -> float:
    return game.exploitability([player.policy(mass) for player, mass in zip(game.players, played, strict=True)])


def _score(curves: Sequence[Sequence[float]]) -> float:
    """The mean comes before the logarithm, so that further digits on the easy game cannot pay for the hard one."""
    return math.log10(max(fmean(curve[-1] for curve in curves), _FLOOR))
