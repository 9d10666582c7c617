"""One island: niches of programs, ranked by fitness."""

import math
from bisect import insort
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from random import Random
from typing import overload

from sortedcontainers import SortedKeyList

from skerry.evolve.types import Program
from skerry.islands.draws import favour_short


@dataclass(slots=True, eq=False)
class Niche:
    """Its programs are as fit as its founder, or negligibly more or less so, and the shortest comes first."""

    key: Hashable
    founder: Program
    programs: list[Program]


class Island(Sequence[Program]):
    """As a sequence, it is the shortest program of each niche, the fittest first. Length breaks ties."""

    def __init__(self, capacity: int, niche_size: int) -> None:
        self._capacity, self._niche_size = capacity, niche_size
        self._niches: dict[Hashable, Niche] = {}
        self._ranked = SortedKeyList(
            key=lambda niche: (-niche.founder.fitness, len(niche.founder.source), niche.founder.id)
        )
        self.members: dict[int, Program] = {}
        self._niche_by_member: dict[int, Niche] = {}
        self.arrivals = self._arrivals_at_gain = 0
        self._fitness_at_gain = -math.inf
        self.start = 0.0  # the fitness of its first program

    def __len__(self) -> int:
        return len(self._ranked)

    @overload
    def __getitem__(self, rank: int) -> Program: ...
    @overload
    def __getitem__(self, rank: slice) -> list[Program]: ...
    def __getitem__(self, rank: int | slice) -> Program | list[Program]:
        if isinstance(rank, slice):
            return [niche.programs[0] for niche in self._ranked[rank]]
        leader: Program = self._ranked[rank].programs[0]
        return leader

    def leaders(self, count: int) -> list[Program]:
        """The shortest program of each of the fittest niches."""
        return self[:count]

    @property
    def stagnation(self) -> int:
        """Arrivals since the island's best score last made a real gain."""
        return self.arrivals - self._arrivals_at_gain

    def add(self, program: Program, key: Hashable, negligible: float = 0.0) -> None:
        """In a niche with room for one, a fitter program takes over. A lead up to `negligible` is no gain."""
        if not self._ranked:
            self.start = program.fitness
        if program.fitness - self._fitness_at_gain > negligible:
            self._arrivals_at_gain, self._fitness_at_gain = self.arrivals, program.fitness
        niche = self._niches.get(key)
        if niche and self._niche_size == 1:
            if program.fitness <= niche.founder.fitness:
                return
            self._evict_longest(niche)
            niche = None
        if niche is None:
            if len(self.members) >= self._capacity and program.fitness < self._ranked[-1].founder.fitness:
                return  # it would be the one to leave
            niche = self._niches[key] = Niche(key, program, [])
            self._ranked.add(niche)
        insort(niche.programs, program, key=lambda member: len(member.source))
        self.members[program.id], self._niche_by_member[program.id] = program, niche
        if len(niche.programs) > self._niche_size:
            self._evict_longest(niche)
        if len(self.members) > self._capacity:
            self._evict_longest(self._ranked[-1])

    def niche_of(self, id: int | None) -> Niche | None:
        """The niche of the member with this id, if there is one."""
        return None if id is None else self._niche_by_member.get(id)

    def draw(self, rank: int, rng: Random) -> Program:
        """A program of the niche at this rank, a short one more likely."""
        return favour_short(rng, self._ranked[rank].programs)

    def cells(self) -> dict[Hashable, Program]:
        """The shortest program of each niche, by the niche's key."""
        return {key: niche.programs[0] for key, niche in self._niches.items()}

    def _evict_longest(self, niche: Niche) -> None:
        id = niche.programs.pop().id
        del self.members[id], self._niche_by_member[id]
        if not niche.programs:
            self._ranked.remove(niche)
            del self._niches[niche.key]
