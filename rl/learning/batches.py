"""What a learner hands to the trainer. It is plain data, so it can cross to another process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Objective = Literal["grpo", "entropic", "sao", "dpo", "imitation"]


@dataclass(frozen=True, slots=True)
class Example:
    """One reply's tokens, and how much they count in the loss."""

    ids: Sequence[int]
    weight: float = 1.0  # the advantage, for a policy gradient
    sampler_logprobs: Sequence[float] = ()  # for a policy gradient


@dataclass(frozen=True, slots=True)
class Group:
    """Replies to one prompt. For `dpo` they alternate: a winner, then its loser."""

    prompt: Sequence[int]
    examples: Sequence[Example]
    imitated: Sequence[Example] = ()  # the policy did not draw these, and imitates them under any objective

    @property
    def replies(self) -> list[Sequence[int]]:
        """The tokens of the drawn replies, and then of the imitated ones."""
        return [example.ids for example in (*self.examples, *self.imitated)]

    def part(self, start: int, stop: int) -> "Group":
        """The group with only that range of `replies`."""
        drawn = len(self.examples)
        imitated = self.imitated[max(0, start - drawn) : max(0, stop - drawn)]
        return Group(self.prompt, self.examples[start:stop], imitated)


@dataclass(frozen=True, slots=True)
class Step:
    """One step of the optimiser."""

    objective: Objective
    groups: Sequence[Group]
    rate_factor: float = 1.0


def describe_skipped(replies: float) -> str:
    """Tell the user of the replies that an update skipped."""
    return (
        f"Training skipped {replies:.0f} {'reply' if replies == 1 else 'replies'} that did not fit in memory. Lower "
        'sampling.max_tokens or sampling.context_tokens, or set sampling.quantization = "4bit".'
    )
