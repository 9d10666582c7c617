"""Repeated Colonel Blotto, a game in which no strategy beats all others."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers

FIELDS, SOLDIERS, ROUNDS = 5, 20, 30
Player = Callable[[list[list[int]]], Any]


def evaluate(program: Any, opponents: Sequence[Any]) -> dict[str, Any]:
    matches = [play(program.divide, opponent.divide) for opponent in opponents]
    lines = [
        f"Opponent {number} ended with {theirs[-1]} against {ours[-1]}, and the program's share was {share:.2f}."
        for number, (share, ours, theirs) in enumerate(matches, 1)
    ]
    shares = [share for share, _, _ in matches]
    usual = np.mean([division for _, ours, _ in matches for division in ours], axis=0)
    return {"score": fmean(shares), "signature": shares, "solution": usual, "feedback": "\n".join(lines)}


def holdout(program: Any) -> float:
    """A fixed field of fixed, random and answering players, by which runs can be compared."""
    rng = np.random.default_rng(0)

    def scatter(concentration: float, theirs: list[list[int]]) -> Any:
        return rng.multinomial(SOLDIERS, rng.dirichlet([concentration] * FIELDS))

    fixed = [partial(lambda division, theirs: division, scatter(2, [])) for _ in range(8)]
    field: list[Player] = [*fixed, partial(scatter, 1), partial(scatter, 10), _answer]
    return fmean(play(program.divide, player)[0] for player in field)


def draw(solution: list[float]) -> str:
    return svg.steps(solution, "the mean number of soldiers on each field")


def play(program: Player, opponent: Player) -> tuple[float, list[list[int]], list[list[int]]]:
    """The program's share of the rounds, and each side's divisions. An opponent's illegal move fields nobody."""
    ours: list[list[int]] = []
    theirs: list[list[int]] = []
    for _ in range(ROUNDS):
        move, answer = _division(program(theirs)), opponent(ours)
        ours.append(move)
        try:
            theirs.append(_division(answer))
        except Invalid:
            theirs.append([0] * FIELDS)
    margins = np.sign(np.subtract(ours, theirs)).sum(axis=1)
    return float(np.mean(np.sign(margins) + 1) / 2), ours, theirs


def _division(value: Any) -> list[int]:
    soldiers = numbers(value, "the division", (FIELDS,))
    if not np.isin(soldiers, range(SOLDIERS + 1)).all() or soldiers.sum() != SOLDIERS:
        raise Invalid(f"a division must be whole numbers, none negative, that add up to {SOLDIERS}")
    return [int(count) for count in soldiers]


def _answer(theirs: list[list[int]]) -> list[int]:
    """Take the three weakest fields of the other side's last division."""
    last = theirs[-1] if theirs else [SOLDIERS // FIELDS] * FIELDS
    weakest = np.argsort(last)[:3]
    division = [count + 1 if field in weakest else 0 for field, count in enumerate(last)]
    division[weakest[0]] += SOLDIERS - sum(division)
    return division
