"""What one run of a benchmark shows, as a worker hands it to the scoring."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from skerry.evolve.types import Evaluation, Outcome

CHECK_RUNS = "check_runs"  # This metric lists the readings that a program's checks made anyway, as dicts.


class Reading(NamedTuple):
    """The wall time of a run, and the figures that a harness printed in it."""

    seconds: float
    peak_mb: float = 0  # It is 0 if it is unknown.
    harness: str = ""
    benchmarks: Mapping[str, float] = {}  # These are the seconds for one iteration of each.
    marks: int = 0  # This counts all that looks like a figure, so that a forged one cannot displace the real one.

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        """Read the result of a Measure request."""
        return cls(result.score or 0, **{name: result.metrics[name] for name in cls._fields if name in result.metrics})

    def is_like(self, other: Self) -> bool:
        """Tell whether two runs report the same benchmarks."""
        return self.marks == other.marks and self.benchmarks.keys() == other.benchmarks.keys()

    def as_result(self) -> Evaluation:
        """The answer to a Measure request."""
        details = self._asdict()
        return Evaluation(Outcome.OK, details.pop("seconds"), details)
