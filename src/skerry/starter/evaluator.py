"""Scores one program. `program.approximate` runs in the sandbox; this file runs outside it."""

from typing import Any

import numpy as np

from skerry import Invalid


def evaluate(program: Any) -> dict[str, Any]:
    """Return a number, or a dict with a "score", optional "feedback" and any other metrics."""
    x = np.linspace(-2, 2, 81)
    errors = errors_at(program, x)
    return {"score": errors.mean(), "feedback": f"The largest error is at x = {x[errors.argmax()]:.2f}."}


def holdout(program: Any) -> float:
    """Optional: a second score, which the search never sees."""
    return float(errors_at(program, np.random.default_rng(0).uniform(-2, 2, 200)).mean())


def errors_at(program: Any, x: np.ndarray) -> np.ndarray:
    guess = np.asarray(program.approximate(x))
    if guess.shape != x.shape or guess.dtype.kind not in "if":
        raise Invalid("approximate must return one real number for each x")  # the model is told this
    errors: np.ndarray = np.abs(guess - (1 + x**2 / 2 + np.sin(2 * x)))
    return errors
