"""Which changes of score are worth counting. They are judged by the run's own gains, so units do not matter."""

import sys
from collections.abc import Iterable

from skerry.evolve.types import Program

NEGLIGIBLE_SHARE = 1 / 32  # A change is negligible up to this share of the usual gain.
_HALF_LIFE = 64  # A gain counts for half after this many attempts, so near a record ever smaller ones matter.
_DEVIATIONS = 4  # Two scores of one program differ by more than this many standard deviations once in 200 times.


def lead(fitness: float, other: float) -> float:
    """How far a fitness is above another. It is finite however large they are."""
    return max(-sys.float_info.max, min(fitness - other, sys.float_info.max))


class GainScale:
    """How far the best score has lately moved at a step. Adding the same programs in the same order restores it.

    The usual gain is the second largest of the faded steps. So no number of tiny steps can lower it, and one leap,
    as from a placeholder seed to a working program, does not dwarf all that follows.
    """

    def __init__(self, programs: Iterable[Program] = ()) -> None:
        self.best: Program | None = None
        self.milestone: Program | None = None  # This is the latest best that was a gain on the milestone before it.
        self._steps: list[tuple[float, int]] = []  # These are the two largest, each with the id of its program.
        self._now, self._deviation = 0, 0.0
        for program in programs:
            self.add(program)

    def add(self, program: Program) -> None:
        """Take a program's fitness into account."""
        self._now = max(self._now, program.id)
        if self.best and program.fitness <= self.best.fitness:
            return
        if not self.milestone or program.id <= 0 or self.is_gain(program, self.milestone.fitness):
            self.milestone = program
        if self.best and program.id > 0:  # One seed's lead over another is no gain of the run.
            step = lead(program.fitness, self.best.fitness), program.id
            self._steps = sorted([*self._steps, step], key=self._faded)[-2:]
        self.best = program
        if isinstance(deviation := program.metrics.get("score_sd"), float):
            self._deviation = deviation

    @property
    def usual(self) -> float:
        """The size of a usual gain. It is 0 until the run has made one."""
        return min(map(self._faded, self._steps), default=0.0)

    def negligible(self, program: Program) -> float:
        """The largest difference between this program's fitness and another that says nothing."""
        # A best program has been proved beyond noise already, by fresh runs.
        is_proved = not self.best or program.fitness > self.best.fitness or program.id == self.best.id
        return max(NEGLIGIBLE_SHARE * self.usual, 0.0 if is_proved else self._noise(program))

    def is_gain(self, program: Program, over: float) -> bool:
        """Whether a program beats that fitness by more than is negligible."""
        return program.fitness - over > self.negligible(program)

    def _faded(self, step: tuple[float, int]) -> float:
        size, id = step
        return float(size * 0.5 ** ((self._now - id) / _HALF_LIFE))

    def _noise(self, program: Program) -> float:
        match program.metrics:
            case {"speedup": float(ratio), "speedup_interval": [float(low), _]} if ratio > 0:
                return abs(program.fitness) * (1 - low / ratio)
        return _DEVIATIONS * self._deviation
