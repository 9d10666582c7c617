"""What a learner hands to the trainer. It is plain data, so it can cross to another process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Objective = Literal["grpo", "entropic", "dpo", "imitation"]


@dataclass(frozen=True, slots=True)
class Example:
    ids: Sequence[int]
    weight: float = 1.0  # the advantage, for a policy gradient
    sampler_logprobs: Sequence[float] = ()  # a reply without them is imitated


@dataclass(frozen=True, slots=True)
class Group:
    """Replies to one prompt. For `dpo` they alternate: a winner, then its loser."""

    prompt: Sequence[int]
    examples: Sequence[Example]


@dataclass(frozen=True, slots=True)
class Step:
    """One step of the optimiser."""

    objective: Objective
    groups: Sequence[Group]
    rate_factor: float = 1.0
