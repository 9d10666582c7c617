"""One problem's runs on a scale that all problems share: the seed is 0, and the best run of any arm is 1."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skerry.evolve.types import Direction

Measured = Mapping[str, Any]  # what `measure` gives, with the run's "problem", "arm" and "seed"
SAMPLES, CPU = 0, 1  # the places of the two clocks in a record
_FLOOR = -1.0  # A program that blows up on the holdout must not outweigh every other run.


class NormalisedRuns:
    """The finished runs of one problem. Each method gives an array whose last axis is an arm's runs."""

    def __init__(self, runs: Sequence[Measured]) -> None:
        self.runs, self._fitness = runs, Direction(runs[0]["direction"]).fitness
        self._scales = {"best": self._scale("start", "best"), "holdout": self._scale("start_holdout", "holdout")}

    @property
    def has_holdout(self) -> bool:
        """Whether any of the runs has a holdout score."""
        return any(run["holdout"] is not None for run in self.runs)

    def of(self, arm: str) -> list[Measured]:
        """An arm's runs."""
        return [run for run in self.runs if run["arm"] == arm]

    def final(self, arm: str, measure: str) -> np.ndarray:
        """The "best" or "holdout" score of each run. A run that lacks one gets the floor."""
        return np.array([self.normalised(run[measure], measure) for run in self.of(arm)])

    def within(self, arm: str, clock: int, limits: Sequence[float]) -> np.ndarray:
        """For each limit on samples or CPU seconds, the best score that each run had reached by then."""

        def reached(run: Measured, limit: float) -> float:
            scores = [self.normalised(record[-1]) for record in run["records"] if record[clock] <= limit]
            return max(scores, default=_FLOOR)

        return np.array([[reached(run, limit) for run in self.of(arm)] for limit in limits])

    def median(self, arm: str, measure: str) -> float | None:
        """The median of an arm's runs that have this measure, as it was measured."""
        values = [run[measure] for run in self.of(arm) if run[measure] is not None]
        return float(np.median(values)) if values else None

    def normalised(self, score: float | None, measure: str = "best") -> float:
        """A score on the shared scale."""
        zero, unit = self._scales[measure]
        return _FLOOR if score is None else max(_FLOOR, (self._fitness(score) - zero) / unit)

    def _scale(self, start: str, end: str) -> tuple[float, float]:
        starts, ends = ([self._fitness(run[key]) for run in self.runs if run[key] is not None] for key in (start, end))
        zero = float(np.median(starts)) if starts else min(ends, default=0)  # Without a seed, the worst run is 0.
        # If no run beat the seed, the worst one sets the unit.
        return zero, max(0, max(ends, default=zero) - zero) or zero - min(ends, default=zero) or 1
