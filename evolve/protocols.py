"""The four parts that the loop is composed of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from skerry.evolve.search.bandits import Choices
from skerry.evolve.types import Attempt, Completion, Evaluation, Move, Program, Prompt, Proposal, Update


class Selection(NamedTuple):
    island: int
    parents: list[Program]
    examples: list[Program]


class Population(Protocol):
    """Its state depends only on the programs admitted and their order, so a replay restores it."""

    def admit(self, program: Program) -> Sequence[Move]: ...

    def select(self, choices: Choices, parents: int, examples: int) -> Selection:
        """At least one parent, and at most as many different programs as were asked for."""


class Policy(Protocol):
    def fits(self, prompt: Prompt) -> bool:
        """Whether the context window holds this prompt and a reply."""

    async def sample(self, proposal: Proposal, count: int) -> Sequence[Completion]:
        """One to `count` replies."""


@dataclass(frozen=True)
class Model:
    """A policy, and how the search uses it."""

    name: str
    policy: Policy
    group_size: int = 1
    completing: bool = False  # its replies are prefilled with a function's signature
    weight: float = 1.0  # its share of the samples, relative to the other models


class Evaluator(Protocol):
    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program. `start` is its parent's solution, and `record` the best fitness so far."""


class Learner(Protocol):
    def recall(self, program: Program) -> None:
        """Note a program that was found before this learner started."""

    def observe(self, group: Sequence[Attempt]) -> None:
        """Take the finished attempts of one proposal."""

    @property
    def ready(self) -> bool: ...

    async def update(self) -> Update | None:
        """Train on what was observed. None if it held nothing to learn from."""
