"""Forecast a noisy series from its last four values. The score is the RMS error over the spread of the series."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "forecast(a, b, c, d)", "d", "import math\n"
_POINTS, _NOISE = 160, 0.3


def description(member: int) -> str:
    return (
        "The floats a, b, c and d are the last four values of a series, the oldest first. Return the next value. "
        "It follows from them by sums, products, min, max and math.tanh, with some noise. The score is the error."
    )


def reference(member: int) -> str:
    """The rule that drives the member's series."""
    rng = Random(f"forecasts/{member}")
    p, q, r, s = rng.sample("abcd", 4)
    return f"{rng.choice([-1, 1])} * math.tanh({p} * {q}) + 0.5 * {rng.choice(['min', 'max'])}({q}, {r}) - 0.8 * {s}"


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _error(program, parameters["member"], sample=1)


def _error(program: Any, member: int, sample: int) -> float:
    rng, rule = Random(f"forecasts/{member}/{sample}"), eval(f"lambda a, b, c, d: {reference(member)}", {"math": np})
    series = [rng.gauss(0, 1) for _ in range(4)]
    for _ in range(_POINTS):
        series.append(float(rule(*series[-4:])) + rng.gauss(0, _NOISE))
    truth, lags = np.array(series[4:]), [series[lag : lag + _POINTS] for lag in range(4)]
    guess = numbers(program.forecast.map(*lags), "the forecasts", (_POINTS,))
    return float(np.sqrt(np.mean((guess.clip(-1e9, 1e9) - truth) ** 2)) / truth.std())
