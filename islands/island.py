"""One island: clusters of programs that behave alike, ranked by fitness."""

from bisect import insort
from dataclasses import dataclass, field
from random import Random

from sortedcontainers import SortedKeyList

from skerry.evolve.types import Program
from skerry.islands.selection import boltzmann_rank, favour_short

_CLUSTER_SIZE = 8


@dataclass(slots=True, eq=False)
class Cluster:
    """Programs with one score signature, shortest first."""

    founder: Program
    programs: list[Program] = field(default_factory=list)


class Island:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        self._clusters: dict[str, Cluster] = {}
        self._ranked = SortedKeyList(key=lambda cluster: (-cluster.founder.fitness, cluster.founder.id))

    def __len__(self) -> int:
        return self._size

    def __contains__(self, program: Program) -> bool:
        cluster = self._clusters.get(program.signature)
        return cluster is not None and any(member.id == program.id for member in cluster.programs)

    def add(self, program: Program) -> None:
        if (cluster := self._clusters.get(program.signature)) is None:
            cluster = self._clusters[program.signature] = Cluster(program)
            self._ranked.add(cluster)
        insort(cluster.programs, program, key=lambda member: len(member.source))
        self._size += 1
        if len(cluster.programs) > _CLUSTER_SIZE:
            self._evict_longest(cluster)
        if self._size > self._capacity:
            self._evict_longest(self._ranked[-1])

    def leaders(self, count: int) -> list[Program]:
        """The shortest program of each of the best clusters."""
        return [cluster.programs[0] for cluster in self._ranked.islice(0, count)]

    def draw(self, rng: Random, count: int, temperature: float) -> list[Program]:
        """Programs from different clusters: `count` of them, or one from each if there are fewer."""
        ranks: list[int] = []
        for left in range(len(self._ranked), max(0, len(self._ranked) - count), -1):
            rank = boltzmann_rank(rng, left, temperature)
            for taken in sorted(ranks):
                rank += rank >= taken
            ranks.append(rank)
        return [favour_short(rng, self._ranked[rank].programs) for rank in ranks]

    def _evict_longest(self, cluster: Cluster) -> None:
        cluster.programs.pop()
        self._size -= 1
        if not cluster.programs:
            self._ranked.remove(cluster)
            del self._clusters[cluster.founder.signature]
