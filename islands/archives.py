"""Elite archives, which outlive eviction and resets."""

from bisect import insort
from collections.abc import Mapping

from skerry.evolve.search.pareto import dominates, objective_point
from skerry.evolve.types import Program


class EliteArchive:
    """The fittest programs that differ in behaviour."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._signatures: set[str] = set()
        self.programs: list[Program] = []

    def add(self, program: Program) -> None:
        """Keep the program if it is among the fittest, and behaves like none of them."""
        if len(self.programs) == self._size and (not self._size or program.fitness <= self.programs[-1].fitness):
            return
        if program.signature not in self._signatures:
            insort(self.programs, program, key=lambda elite: -elite.fitness)
            self._signatures.add(program.signature)
        if len(self.programs) > self._size:
            self._signatures.remove(self.programs.pop().signature)


class ParetoArchive:
    """Programs that no other beats on every objective. When it is full, the most crowded one leaves."""

    def __init__(self, size: int, objectives: Mapping[str, str]) -> None:
        self._size, self._objectives = size, objectives
        self._front: dict[tuple[float, ...], Program] = {}

    @property
    def programs(self) -> list[Program]:
        """The programs of the front."""
        return list(self._front.values())

    def add(self, program: Program) -> None:
        """Keep the program unless another dominates it, and drop those that it dominates."""
        point = objective_point(program, self._objectives)
        if point in self._front or any(dominates(other, point) for other in self._front):
            return
        self._front = {other: kept for other, kept in self._front.items() if not dominates(point, other)}
        self._front[point] = program
        if len(self._front) > self._size:
            room = self._crowding_distances()
            del self._front[min(room, key=room.__getitem__)]

    def _crowding_distances(self) -> dict[tuple[float, ...], float]:
        room = dict.fromkeys(self._front, 0.0)
        for axis in range(len(self._objectives)):
            line = sorted(room, key=lambda point: point[axis])
            extent = line[-1][axis] - line[0][axis] or 1.0
            room[line[0]] = room[line[-1]] = float("inf")
            for before, point, after in zip(line, line[1:], line[2:], strict=False):
                room[point] += (after[axis] - before[axis]) / extent
        return room
