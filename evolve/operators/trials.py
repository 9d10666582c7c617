"""Scoring programs one after another, for an operator that steers by the results."""

from skerry.evolve.protocols import Group
from skerry.evolve.types import Child, Direction, Outcome, Program


class SampledTrials:
    """Hands each program to the group, where it is a sample. One that is known already costs nothing."""

    def __init__(self, group: Group, parent: Program, direction: Direction) -> None:
        self._group, self._parent, self._direction = group, parent, direction
        self.had_effect = False
        self.used = 0

    @property
    def remaining(self) -> int:
        """How many more programs may be scored."""
        return self._group.remaining

    async def fitness(self, source: str) -> float | None:
        """The program's fitness, or None if it fails, is known already, or comes too late."""
        if not self.remaining or await self._group.is_known(source):
            return None
        self.used += 1
        attempt = await self._group.score(source)
        if attempt.outcome is Outcome.DUPLICATE:
            return self._parent.fitness
        self.had_effect |= attempt.score is not None
        return None if attempt.score is None else self._direction.fitness(attempt.score)

    async def finish(self) -> None:
        """An operator that found nothing new still spends a sample, or a search that is exhausted would never end."""
        if not self.used:
            await self._group.submit([Child(self._parent.source)])
