"""What a learner hands to the trainer. It is plain data, so it can cross to another process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Objective = Literal["grpo", "entropic", "dpo", "imitation"]


@dataclass(frozen=True, slots=True)
class Example:
    ids: Sequence[int]
    weight: float = 1.0  # the advantage, for a policy gradient
    sampler_logprobs: Sequence[float] = ()  # for a policy gradient


@dataclass(frozen=True, slots=True)
class Group:
    """Replies to one prompt. For `dpo` they alternate: a winner, then its loser."""

    prompt: Sequence[int]
    examples: Sequence[Example]
    rehearsed: Sequence[Example] = ()  # the policy did not draw these, and imitates them under any objective

    @property
    def replies(self) -> list[Sequence[int]]:
        return [example.ids for example in (*self.examples, *self.rehearsed)]

    def part(self, start: int, stop: int) -> "Group":
        """With that range of `replies`."""
        drawn = len(self.examples)
        rehearsed = self.rehearsed[max(0, start - drawn) : max(0, stop - drawn)]
        return Group(self.prompt, self.examples[start:stop], rehearsed)


@dataclass(frozen=True, slots=True)
class Step:
    """One step of the optimiser."""

    objective: Objective
    groups: Sequence[Group]
    rate_factor: float = 1.0
