"""The lineage as a search tree: who descends from whom, and what each program's offspring achieved."""

from collections import Counter
from collections.abc import Iterator

from skerry.evolve.types import Credit

_MAX_GENERATIONS = 32  # keeps the cost of a sample flat as lines grow long


class Tree:
    """The counts and best children that the tree-search rules need."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._parents: dict[int, int] = {}
        self.best_child: dict[int, float] = {}
        self.children: Counter[int] = Counter()
        self.rollouts: Counter[int] = Counter()  # from a program or its descendants, failures too
        self.total = 0

    @property
    def progress(self) -> float:
        """The share of the budget that has been used."""
        return min(1.0, self.total / max(1, self._budget))

    def credit(self, credit: Credit) -> None:
        """Count an attempt for its parent and that parent's ancestors."""
        self.total += 1
        self.children[credit.parent] += 1
        self.rollouts.update([credit.parent, *self.ancestors(credit.parent)])
        if credit.fitness is not None:
            self._parents[credit.id] = credit.parent
            self.best_child[credit.parent] = max(credit.fitness, self.best_child.get(credit.parent, credit.fitness))

    def ancestors(self, id: int) -> Iterator[int]:
        """The ids of a program's parent, grandparent and so on."""
        for _ in range(_MAX_GENERATIONS):
            if id not in self._parents:
                return
            yield (id := self._parents[id])

    def related(self, one: int, other: int) -> bool:
        """Whether either program descends from the other."""
        return one in self.ancestors(other) or other in self.ancestors(one)
