"""How the children of a group compare with their parent, with each other, and with what the run knew before."""

import math
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from sortedcontainers import SortedList

from skerry.evolve.gains import NEGLIGIBLE_SHARE, GainScale, lead
from skerry.evolve.types import Attempt, Direction, Outcome, Program


class SeenBehaviours:
    """The behaviours found so far, and the gains among them."""

    def __init__(self) -> None:
        self.scale = GainScale()
        self._best_of: dict[str, float] = {}
        self._fitnesses, self._gains = SortedList(), SortedList()
        self._added: dict[int, Program] = {}

    def __len__(self) -> int:
        return len(self._fitnesses)

    def add(self, program: Program) -> None:
        """Note a program's behaviour and its fitness."""
        parent = None if program.parent is None else self._added.get(program.parent)
        if not parent or self.scale.is_gain(program, parent.fitness):
            self._gains.add(program.fitness)
        self._added[program.id] = replace(program, source="", feedback="", cases={})
        self.scale.add(program)
        if program.fitness > (earlier := self._best_of.get(program.signature, -math.inf)):
            self._fitnesses.discard(earlier)
            self._fitnesses.add(program.fitness)
            self._best_of[program.signature] = program.fitness

    def without(self, ids: Set[int]) -> "SeenBehaviours":
        """What would be known if these programs had never been added."""
        seen = SeenBehaviours()
        for id, program in self._added.items():
            if id not in ids:
                seen.add(program)
        return seen

    def is_new(self, program: Program) -> bool:
        """Whether no known program behaves as this one does and scores as well."""
        return program.fitness > self._best_of.get(program.signature, -math.inf)

    def count_below(self, fitness: float) -> int:
        """How many known behaviours are worse than this."""
        return int(self._fitnesses.bisect_left(fitness))

    def has_gain_near(self, fitness: float, distance: float) -> bool:
        """Whether an earlier gain is this near to the fitness, without being equal to it."""
        gains = self._gains
        near = gains.bisect_right(fitness + distance) - gains.bisect_left(fitness - distance)
        return bool(near > gains.count(fitness))


class Ranking:
    """One group's children. "Known" means found before the group, so siblings are judged alike."""

    def __init__(self, group: Sequence[Attempt], known: SeenBehaviours, direction: Direction) -> None:
        self.known, self.direction = known, direction
        self.children = {attempt.id: child for attempt in group if (child := attempt.program(direction))}
        self._ids, self._siblings = {one.id for one in group}, {child.fitness for child in self.children.values()}
        self._parent = next((attempt.parents[0].fitness for attempt in group if attempt.parents), None)
        # A sibling's gain counts too, so that a nudge is known for one even before the run has gained anything.
        self._usual = max([known.scale.usual, *map(self._change, self.children.values())])
        self._levels = self._level_by_id()
        self._finders = Counter(self._find(child) for child in map(self.child_of, group) if child)

    def child_of(self, attempt: Attempt) -> Program | None:
        """What an attempt made. Which of two equal siblings is called the duplicate is an accident of their order."""
        return self.children.get(attempt.id if attempt.duplicate_of is None else attempt.duplicate_of)

    def is_negligible(self, child: Program) -> bool:
        """Whether a child's score differs from its parent's, but by too little to say anything."""
        return 0 < abs(self._change(child)) <= self._negligible(child)

    def is_repeat(self, attempt: Attempt) -> bool:
        """Whether an attempt only made a known program again, or its parent with a negligible change."""
        if child := self.child_of(attempt):
            return self.is_negligible(child) or not self.known.is_new(child)
        return attempt.outcome is Outcome.DUPLICATE and attempt.duplicate_of not in self._ids

    def gain(self, child: Program) -> float:
        """The size of a real gain, as a share of the usual gain or of a larger one in the group. Else it is 0."""
        if child.id not in self._levels:
            return 0.0
        if self._parent is None:  # A first program gains by scoring at all.
            return (1 + self.rank(child)) / 2
        return lead(self._levels[child.id], self._parent) / self._usual

    def level(self, attempt: Attempt) -> float | None:
        """The fitness by which to order a reply. One that changed nothing has none, as a failure has none."""
        if not (child := self.children.get(attempt.id)) or self.is_negligible(child) or child.fitness == self._parent:
            return None
        return self._levels.get(child.id, child.fitness)

    def finders(self, child: Program) -> int:
        """How many replies of the group made the same find as this child, with its own."""
        return self._finders[self._find(child)]

    def rank(self, child: Program) -> float:
        """The share of the known behaviours and the siblings' scores that are worse. It is at least 0, and under 1."""
        below = self.known.count_below(child.fitness) + sum(other < child.fitness for other in self._siblings)
        return below / (len(self.known) + len(self._siblings))

    def _level_by_id(self) -> dict[int, float]:
        """The real gains. Those that differ negligibly get one fitness, which no advantage can then tell apart."""
        levels, level = {}, math.inf
        for child in sorted(filter(self._is_gain, self.children.values()), key=lambda child: -child.fitness):
            if level - child.fitness > self._negligible(child):
                level = child.fitness
            levels[child.id] = level
        return levels

    def _is_gain(self, child: Program) -> bool:
        """A near copy of an earlier gain is none, or a model could learn that one program and nudge it for ever."""
        beats_parent = self._parent is None or self._change(child) > self._negligible(child)
        is_near_copy = self.known.has_gain_near(child.fitness, self.known.scale.negligible(child))
        return beats_parent and self.known.is_new(child) and not is_near_copy

    def _find(self, child: Program) -> float | str:
        return self._levels.get(child.id, child.signature)

    def _change(self, child: Program) -> float:
        return 0.0 if self._parent is None else lead(child.fitness, self._parent)

    def _negligible(self, child: Program) -> float:
        return max(self.known.scale.negligible(child), NEGLIGIBLE_SHARE * self._usual)
