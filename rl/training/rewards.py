"""What each attempt earns."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Protocol

from sortedcontainers import SortedList

from skerry.evolve.code.blocks import Layout
from skerry.evolve.config.plugins import load_plugin
from skerry.evolve.config.settings import Learning
from skerry.evolve.errors import SkerryError
from skerry.evolve.operators.completion.functions import drops_terms, slot_of
from skerry.evolve.spread import spread_of
from skerry.evolve.types import Attempt, Direction, Outcome, Program
from skerry.rl.forms import brevity, form_of, own_text

_DRAWS_RANDOM = re.compile(r"\b(random|rng|default_rng|urandom|secrets|s?rand\w*)\b *[.(]")
# A repeat ranks below a failure: above it, a model learns to repeat itself.
_RAMBLE, _REPEAT, _FAILURE = -0.3, -0.2, -0.1
_FEWEST_SIBLINGS = 8


class Reward(Protocol):
    def __call__(self, attempt: Attempt, child: Program | None, known: "Known", par: float | None) -> float:
        """`child` is None unless the attempt scored. `known` does not hold it yet. `par` is from `par_of`."""


class Known:
    """The behaviours found so far."""

    def __init__(self) -> None:
        self._arrivals: Counter[str] = Counter()
        self._fitnesses = SortedList()
        self._start, self._programs = 0.0, 0

    def add(self, program: Program) -> None:
        if not self._fitnesses:
            self._start = program.fitness
        if self.is_new(program):
            self._fitnesses.add(program.fitness)
        self._arrivals[program.signature] += 1
        self._programs += 1

    def is_new(self, program: Program) -> bool:
        return not self.times_seen(program)

    def times_seen(self, program: Program) -> int:
        return self._arrivals[program.signature]

    def rank(self, fitness: float) -> float:
        """The share of known behaviours that are worse."""
        return float(self._fitnesses.bisect_left(fitness) / max(1, len(self._fitnesses)))

    def new_share(self) -> float:
        """The share of scored programs that behaved in a new way."""
        return len(self._fitnesses) / max(1, self._programs)

    def spread(self) -> float:
        fitnesses = self._fitnesses
        return spread_of(fitnesses[-1], fitnesses[len(fitnesses) // 2], self._start) if fitnesses else 0.0


def par_of(group: Sequence[Attempt], direction: Direction) -> float | None:
    """For a group that goes on from only some of its parent's terms: about the fitness of those terms alone.

    Nearly all such children are worse than the parent, even the one whose reply is a discovery.
    """
    fitnesses = sorted(child.fitness for attempt in group if (child := attempt.program(direction)))
    if len(fitnesses) < _FEWEST_SIBLINGS:
        return None
    proposal = group[0].proposal
    if not drops_terms(proposal.prompt.prefill, proposal.parents[0].source):
        return None
    return fitnesses[len(fitnesses) * 3 // 4]  # most replies do harm, so the median is too low


class ProgressReward:
    """Pays for beating the parent, for new behaviour and for its rank. It needs no score range.

    Each factor closes a way of looking new without being so. A model finds every one of them.
    """

    def __init__(self, settings: Learning) -> None:
        self._novelty = settings.novelty
        self._forms: Counter[int] = Counter()

    def __call__(self, attempt: Attempt, child: Program | None, known: Known, par: float | None) -> float:
        assert attempt.evaluation
        if attempt.evaluation.outcome is Outcome.DUPLICATE:
            return _REPEAT
        if child is None:
            return _RAMBLE if attempt.completion.truncated else _FAILURE
        freshness = self._freshness(attempt)
        parent = attempt.proposal.parents[0]
        if not known.is_new(child):
            # Where new behaviour is rare, an edit that leads to an uncommon one is the only trail toward it.
            if child.signature != parent.signature and not _draws_random_numbers(child.source):
                return _brevity(attempt) * math.sqrt(freshness) * self._novelty / 2 / known.times_seen(child)
            return _REPEAT + (_FAILURE - _REPEAT) * freshness
        change, spread = child.fitness - parent.fitness, known.spread()
        standing = known.rank(child.fitness) ** 2  # beating a poor parent is worth little
        improvement = 3 * standing * change / (change + spread / 16) if change > 0 else 0.0
        if _draws_random_numbers(child.source):  # any change to such a program gives another score
            return _brevity(attempt) * improvement
        if par is not None and par < child.fitness <= parent.fitness:
            lead = child.fitness - par
            improvement = 3 * math.sqrt(freshness) * (lead / math.hypot(lead, spread / 2)) ** 2
        size = abs(change) / (abs(change) + spread / 20) if change else 1.0  # a tiny tweak is nearly a repeat
        # Where nearly every edit is new, a ruinous one is no discovery.
        novelty = self._novelty * (1 - known.new_share() * (1 - standing))
        return _brevity(attempt) * (improvement + size * math.sqrt(freshness) * (novelty + standing / 4))

    def _freshness(self, attempt: Attempt) -> float:
        """1 for a reply of a form not seen before, and less each time."""
        form = zlib.crc32(form_of(own_text(attempt), attempt.proposal.prompt.prefill).encode())
        self._forms[form] += 1
        return 1 / self._forms[form]


class LadderReward:
    """ThetaEvolve's: a penalty for each way to fail, and else the fitness, raw or shaped."""

    def __init__(self, settings: Learning, direction: Direction) -> None:
        self._settings, self._direction = settings, direction

    def __call__(self, attempt: Attempt, child: Program | None, known: Known, par: float | None) -> float:
        assert attempt.evaluation
        if child is None:
            penalties = {Outcome.NO_EDIT: -0.4, Outcome.TRUNCATED: -0.4, Outcome.DUPLICATE: -0.3, Outcome.INVALID: -0.1}
            return penalties.get(attempt.evaluation.outcome, -0.2)
        if self._settings.score_range:
            low, high = sorted(map(self._direction.fitness, self._settings.score_range))
            height = min(1.0, max(0.0, (child.fitness - low) / (high - low)))
            return float(self._settings.shaping_scale * height**self._settings.shaping_power)
        raw = child.score if self._direction is Direction.MAXIMIZE else 1 / max(child.score, 0.1)
        return min(10.0, max(-10.0, raw))


def make_reward(settings: Learning, direction: Direction) -> Reward:
    if settings.reward == "ladder":
        return LadderReward(settings, direction)
    if settings.reward == "progress":
        return ProgressReward(settings)
    custom = load_plugin(settings.reward)

    def reward(attempt: Attempt, child: Program | None, known: Known, par: float | None) -> float:
        assert attempt.evaluation
        new = bool(child and known.is_new(child))
        value = custom(attempt.evaluation.outcome.value, child, attempt.proposal.parents[0], new)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise SkerryError(f"{settings.reward} returned {value!r:.80}, and a reward must be a finite number.")
        return float(value)

    return reward


def _brevity(attempt: Attempt) -> float:
    return brevity(own_text(attempt)) if slot_of(attempt.proposal.prompt.prefill) else 1.0


def _draws_random_numbers(source: str) -> bool:
    return any(_DRAWS_RANDOM.search(block) for block in Layout.of(source).blocks)
