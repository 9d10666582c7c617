"""A population whose selections were drawn ahead of time, by a strategy that runs in the sandbox."""

from collections import Counter, deque
from collections.abc import Sequence
from heapq import nlargest
from itertools import cycle
from typing import Any, NamedTuple

from skerry.evolve.method import PopulationWrapper
from skerry.evolve.origin import ISLAND, Topic
from skerry.evolve.protocols import Choices, IslandView, Population, Selection
from skerry.evolve.types import Credit, Program

MODE = Topic("mode")
_BEST, _LATEST = 64, 64


class Draw(NamedTuple):
    """A selection as ids. `mode` names an instruction for the prompt, or is empty."""

    parent: int
    examples: Sequence[int]
    mode: str


class DrawnAhead(PopulationWrapper):
    """Takes each island's draws in turn. While it has none, the islands' own rule selects."""

    needs_credits = True

    def __init__(self, inner: Population) -> None:
        super().__init__(inner)
        self._tries: Counter[int] = Counter()
        self._queues: list[deque[tuple[list[Program], str]]] = []

    def credit(self, credit: Credit) -> None:
        self._tries[credit.parent] += 1
        super().credit(credit)

    def select(self, choices: Choices, parents: int, examples: int) -> Selection:
        """A queue starts again when it runs out, so selection never waits for new draws."""
        if not self._queues:
            return super().select(choices, parents, examples)
        home = int(choices.pick(ISLAND, {str(number): 1 for number in range(len(self.islands))}))
        programs, mode = self._queues[home][0]
        self._queues[home].rotate(-1)
        choices.origin = choices.origin.with_pick(MODE, mode)
        return Selection(home, programs[:parents], programs[parents:][:examples])

    def follow(self, draws: Sequence[Sequence[Draw]]) -> None:
        """Select by these draws from now on. They are repeated if the run was resumed with more islands."""
        pairs = zip(self.islands, cycle(draws))
        self._queues = [deque((_programs_of(draw, island), draw.mode) for draw in drawn) for island, drawn in pairs]

    def census(self) -> list[list[dict[str, Any]]]:
        """The best and the latest programs of each island as plain data, the fittest first."""
        return [list(map(self._describe, _best_and_latest(island))) for island in self.islands]

    def _describe(self, program: Program) -> dict[str, Any]:
        return {
            "id": program.id,
            "score": program.fitness,  # A strategy may take it that more is better.
            "parent": program.parent,
            "tries": self._tries[program.id],
            "length": len(program.source),
            "metrics": dict(program.metrics),
        }


def _programs_of(draw: Draw, island: IslandView) -> list[Program]:
    """A parent may have left its island since the draw was made, and the island's best then stands in."""
    members = island.members
    examples = [members[id] for id in dict.fromkeys(draw.examples) if id in members and id != draw.parent]
    return [members.get(draw.parent, island.leaders(1)[0]), *examples]


def _best_and_latest(island: IslandView) -> list[Program]:
    ids = {program.id for program in island.leaders(_BEST)}.union(nlargest(_LATEST, island.members))
    return sorted((island.members[id] for id in ids), key=lambda program: (-program.fitness, program.id))
