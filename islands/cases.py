"""The programs that lead on some test case, as in GEPA. They outlive eviction and resets."""

import math
from collections import Counter
from dataclasses import dataclass
from heapq import nsmallest
from random import Random

from skerry.evolve.cases import MAX_CASES, WeakCase
from skerry.evolve.types import Direction, Program


@dataclass(slots=True)
class _Case:
    """The best fitness on one case, the kept programs that reach it, and the fittest of those."""

    best: float
    leaders: set[int]
    fittest: Program


class CaseLeaders:
    """Keeps the fittest leader of each case. Cases that pass or fail are full of ties, so the other leaders leave.

    Adding a program takes time in proportion to its cases, and a draw in proportion to the programs that are kept.
    """

    def __init__(self, direction: Direction) -> None:
        self._sign = direction.fitness(1)
        self._cases: dict[str, _Case] = {}
        self._led: Counter[int] = Counter()  # Ties count here.
        self._kept_for: Counter[int] = Counter()  # The cases of which a program is the fittest leader.
        self.programs: dict[int, Program] = {}

    def add(self, program: Program) -> None:
        """Keep the program if it beats the best on a case, or equals it there and is fitter over all."""
        reached = []
        for name, score in program.cases.items():
            if score is None:
                continue
            if name not in self._cases and len(self._cases) < MAX_CASES:
                self._cases[name] = _Case(-math.inf, set(), program)
                self._kept_for[program.id] += 1
            if (case := self._cases.get(name)) and self._sign * score >= case.best:
                reached.append((case, self._sign * score))
        if not any(fitness > case.best or program.fitness > case.fittest.fitness for case, fitness in reached):
            return
        self.programs[program.id], self._led[program.id] = program, len(reached)
        for case, fitness in reached:
            if fitness > case.best or program.fitness > case.fittest.fitness:
                self._replace_fittest(case, program)
            if fitness > case.best:
                self._led.subtract(case.leaders)
                case.best, case.leaders = fitness, set()
            case.leaders.add(program.id)

    def draw(self, rng: Random) -> Program:
        """A kept program, with a chance in proportion to the cases that it leads."""
        (id,) = rng.choices(list(self._led), list(self._led.values()))
        return self.programs[id]

    def weakest(self, program: Program, count: int, rng: Random) -> list[WeakCase]:
        """Half are the cases furthest behind the best known, and the rest have the program's worst scores.

        The second kind names the cases that no program has solved. Ties fall at random, so that all get their turn.
        """
        own = {name: -math.inf if score is None else self._sign * score for name, score in program.cases.items()}
        best = {name: case.best for name in own if (case := self._cases.get(name)) and case.best > own[name]}
        behind = nsmallest(math.ceil(count / 2), best, key=lambda name: (own[name] - best[name], rng.random()))
        top = max(own.values(), default=0)
        weak = [name for name in own if own[name] < top or name in best] or own
        worst = nsmallest(count, weak, key=lambda name: (own[name], rng.random()))
        return [
            WeakCase(name, program.cases[name], self._sign * best[name] if name in best else None)
            for name in list(dict.fromkeys(behind + worst))[:count]
        ]

    def _replace_fittest(self, case: _Case, program: Program) -> None:
        earlier, case.fittest = case.fittest, program
        self._kept_for[program.id] += 1
        self._kept_for[earlier.id] -= 1
        if not self._kept_for[earlier.id]:
            del self.programs[earlier.id], self._led[earlier.id], self._kept_for[earlier.id]
            for name in earlier.cases.keys() & self._cases.keys():
                self._cases[name].leaders.discard(earlier.id)
