"""What each attempt earns. Scores are only ever compared, so their scale, sign and offset do not matter."""

import math
from collections import Counter
from collections.abc import Callable, Sequence, Set
from functools import partial
from numbers import Real

from sortedcontainers import SortedList

from skerry.evolve.config.plugins import load_plugin, name_of
from skerry.evolve.config.rl_settings import Learning
from skerry.evolve.errors import SkerryError
from skerry.evolve.types import Attempt, Direction, Outcome, Program

# A repeat earns no more than a failure, or a small model would learn to copy its parent.
_NOTHING_NEW = -0.5
_LADDER = {Outcome.NO_EDIT: -0.4, Outcome.TRUNCATED: -0.4, Outcome.DUPLICATE: -0.3, Outcome.INVALID: -0.1}
_LADDER_CRASH = -0.2


class Known:
    """The behaviours found so far. It does not depend on the order in which they were added."""

    def __init__(self) -> None:
        self._best_of: dict[str, float] = {}
        self._fitnesses = SortedList()
        self._added: list[tuple[int, str, float]] = []

    def __len__(self) -> int:
        return len(self._fitnesses)

    def add(self, program: Program) -> None:
        """Note a program's behaviour and its fitness."""
        self._add(program.id, program.signature, program.fitness)

    def without(self, ids: Set[int]) -> "Known":
        """What would be known if these programs had never been added."""
        known = Known()
        for id, signature, fitness in self._added:
            if id not in ids:
                known._add(id, signature, fitness)
        return known

    def _add(self, id: int, signature: str, fitness: float) -> None:
        self._added.append((id, signature, fitness))
        if fitness > (earlier := self._best_of.get(signature, -math.inf)):
            self._fitnesses.discard(earlier)
            self._fitnesses.add(fitness)
            self._best_of[signature] = fitness

    def is_new(self, program: Program) -> bool:
        """Whether no known program behaves as this one does and scores as well."""
        return program.fitness > self._best_of.get(program.signature, -math.inf)

    def count_below(self, fitness: float) -> int:
        """How many known behaviours are worse than this."""
        return int(self._fitnesses.bisect_left(fitness))


class Ranking:
    """How the children of one group compare with each other, and with what was known before the group."""

    def __init__(self, group: Sequence[Attempt], known: Known, direction: Direction) -> None:
        self.group, self.known, self.direction = group, known, direction
        self.children = {attempt.id: child for attempt in group if (child := attempt.program(direction))}
        self._siblings = {child.fitness for child in self.children.values()}
        self._finders = Counter(child.signature for child in map(self.child_of, group) if child)

    def child_of(self, attempt: Attempt) -> Program | None:
        """What an attempt made. Which of two equal siblings is called the duplicate is an accident of their order."""
        return self.children.get(attempt.id if attempt.duplicate_of is None else attempt.duplicate_of)

    def finders(self, child: Program) -> int:
        """How many replies of the group behave as this child does, with its own."""
        return self._finders[child.signature]

    def rank(self, child: Program) -> float:
        """The share of the known behaviours and the siblings' scores that are worse. It is at least 0, and under 1."""
        below = self.known.count_below(child.fitness) + sum(other < child.fitness for other in self._siblings)
        return below / (len(self.known) + len(self._siblings))

    def is_record(self, child: Program) -> bool:
        """Whether it beats all that was known."""
        return self.known.count_below(child.fitness) == len(self.known)


Reward = Callable[[Attempt, Ranking], float]


def make_reward(settings: Learning) -> Reward:
    """The reward that `rl.reward` names."""
    if settings.reward == "progress":
        return partial(progress, novelty=settings.novelty, sharing=settings.sharing)
    if settings.reward == "ladder":
        return partial(ladder, settings=settings)
    return partial(_custom, function=load_plugin(settings.reward), name=name_of(settings.reward))


def progress(attempt: Attempt, ranking: Ranking, *, novelty: float, sharing: float) -> float:
    """New behaviour earns `novelty` and its rank, 1 more if it beats its parent, and 1 more for a record."""
    if (child := ranking.child_of(attempt)) is None:
        return _NOTHING_NEW
    gained = attempt.proposal.is_gain(child)
    if not ranking.known.is_new(child):
        return _NOTHING_NEW * (1 - gained * ranking.rank(child))
    earned = novelty + ranking.rank(child) + gained + ranking.is_record(child)
    return _NOTHING_NEW + (earned - _NOTHING_NEW) / math.pow(ranking.finders(child), sharing)


def ladder(attempt: Attempt, ranking: Ranking, *, settings: Learning) -> float:
    """ThetaEvolve's: a penalty for each way to fail, and else the score's height in its range, or its rank."""
    assert attempt.outcome
    if (child := ranking.children.get(attempt.id)) is None:
        return _LADDER.get(attempt.outcome, _LADDER_CRASH)
    height = ranking.rank(child)
    if settings.score_range:
        low, high = sorted(map(ranking.direction.fitness, settings.score_range))
        height = min(1.0, max(0.0, (child.fitness - low) / (high - low)))
    return float(settings.shaping_scale * height**settings.shaping_power)


def _custom(attempt: Attempt, ranking: Ranking, *, function: Callable[..., object], name: str) -> float:
    child, parent = ranking.children.get(attempt.id), next(iter(attempt.parents), None)
    value = function(str(attempt.outcome), child, parent, bool(child and ranking.known.is_new(child)))
    if not isinstance(value, Real) or not math.isfinite(value):
        raise SkerryError(f"The reward `{name}` returned {value!r:.80}, and a reward must be a finite number.")
    return float(value)
