"""Recover an equation of motion. The score is the RMS error over the spread of the true acceleration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared.checks import numbers
from skerry.problems.shared.svg import scatter

SYSTEMS: dict[str, Callable[..., np.ndarray]] = {
    "pendulum": lambda x, v, t: -2 * np.sin(x) - 0.5 * v * np.abs(v) + np.cos(t),
    "spring": lambda x, v, t: -0.2 * x**3 - v + 2 * np.sin(t),
}
POINTS = 200
SEARCH, HELD_OUT = 0, 1


def evaluate(program: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    truth, guess = _accelerations(program, parameters["system"], SEARCH)
    return {"score": _error(truth, guess), "solution": np.column_stack([truth, guess]).round(3)[:60]}


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(*_accelerations(program, parameters["system"], HELD_OUT))


def draw(solution: list[list[float]]) -> str:
    return scatter(solution, "true acceleration", "predicted")


def _accelerations(program: Any, system: str, sample: int) -> tuple[np.ndarray, np.ndarray]:
    if system not in SYSTEMS:
        raise ValueError(f"parameters.system is {system!r}. Choose from: {', '.join(SYSTEMS)}.")
    x, v, t = np.random.default_rng(sample).uniform([-3, -2, 0], [3, 2, 10], (POINTS, 3)).T
    guess = numbers(program.acceleration(x, v, t), "the acceleration")
    if guess.shape not in ((), (POINTS,)):
        raise Invalid(f"the acceleration has shape {guess.shape}, and must have the shape of x")
    return SYSTEMS[system](x, v, t), np.broadcast_to(guess, POINTS)


def _error(truth: np.ndarray, guess: np.ndarray) -> float:
    return float(np.sqrt(np.mean((guess - truth) ** 2)) / truth.std())
