"""Order the jobs of one machine by a priority. The score is the weighted lateness, as a share of a random order's."""

from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "priority(duration, weight, due, setup)", "-due", "import math\n"
_INSTANCES, _JOBS = 24, 20


def description(member: int) -> str:
    return (
        "One machine runs jobs in order of priority, the highest first. A job takes setup + duration, and costs "
        "weight for each unit of time that it ends after due. All are positive floats. The score is the cost."
    )


def reference(member: int) -> str:
    """Smith's ratio of weight to time, discounted for a job that is due late."""
    return "weight / (duration + setup) * math.exp(-due / 25)"


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _cost(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _cost(program, parameters["member"], sample=1)


def _cost(program: Any, member: int, sample: int) -> float:
    longest_setup, looseness = np.random.default_rng(member).uniform([1, 0.3], [5, 0.6])
    rng, shape = np.random.default_rng([member, sample, 1]), (_INSTANCES, _JOBS)
    duration, weight, setup = (
        rng.uniform(0.5, 5, shape),
        rng.uniform(0.5, 5, shape),
        rng.uniform(0.1, longest_setup, shape),
    )
    time = duration + setup
    due = rng.uniform(0.05, looseness, shape) * time.sum(1, keepdims=True)

    def cost(order: np.ndarray) -> float:
        times, weights, dues = (np.take_along_axis(column, order, 1) for column in (time, weight, due))
        return float((weights * (times.cumsum(1) - dues).clip(0)).sum())

    columns = [column.ravel().tolist() for column in (duration, weight, due, setup)]
    priorities = numbers(program.priority.map(*columns), "the priorities", (time.size,)).reshape(shape)
    return cost(np.argsort(-priorities, kind="stable")) / cost(np.indices(shape)[1])
