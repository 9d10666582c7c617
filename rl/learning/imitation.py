"""Training on the children that were gains, whichever operator made them."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from skerry.evolve.protocols import ToDemonstration
from skerry.evolve.types import Attempt, Program, Tokens
from skerry.rl.learning.batches import Example, Group
from skerry.rl.learning.ranking import Ranking
from skerry.rl.models.chat_template import ChatTemplate


class Gain(NamedTuple):
    """A child that was a real gain on its parent. It has `tokens` if the model that learns wrote it."""

    parent: Program
    child: Program
    tokens: Tokens | None


class Imitation:
    """Keeps the best gain of each group until the next update, and at most `capacity` of them, the fittest."""

    def __init__(
        self, weights: tuple[float, float], capacity: int, to_demonstration: ToDemonstration, template: ChatTemplate
    ) -> None:
        """`weights` are those of the model's own gains, and of the others."""
        self._own_weight, self._other_weight = weights
        self._capacity, self._to_demonstration, self._template = capacity, to_demonstration, template
        self._gains: list[Gain] = []

    def observe(self, group: Sequence[Attempt], ranking: Ranking) -> None:
        """One gain stands for its group, since a fit of constants makes dozens that are nearly the same."""
        gains = [
            Gain(attempt.parents[0], child, attempt.completion.tokens)
            for attempt in group
            if (child := ranking.children.get(attempt.id)) and attempt.parents and ranking.gain(child)
        ]
        if gains and self._weight(best := min(gains, key=_order)):
            self._gains = sorted([*self._gains, best], key=_order)[: self._capacity]

    def withdraw(self, ids: Set[int]) -> None:
        """Drop the gains of these programs, and the gains on them."""
        self._gains = [gain for gain in self._gains if gain.child.id not in ids and gain.parent.id not in ids]

    def clear(self) -> None:
        self._gains = []

    def take(self) -> list[Group]:
        """The kept gains as prompts and replies to imitate. They are then forgotten."""
        gains, self._gains = self._gains, []
        return [
            Group(prompt, [], [Example(reply, self._weight(gain))])
            for gain in gains
            for prompt, reply in self._ids(gain)
        ]

    def _weight(self, gain: Gain) -> float:
        return self._own_weight if gain.tokens else self._other_weight

    def _ids(self, gain: Gain) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        if gain.tokens:
            yield gain.tokens.prompt, gain.tokens.reply
        else:
            yield from self._template.encode_pairs(self._to_demonstration(gain.parent, gain.child))


def _order(gain: Gain) -> tuple[float, int]:
    return -gain.child.fitness, len(gain.child.source)
