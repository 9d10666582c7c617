"""The parts that the loop is composed of, and what it offers them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol

from skerry.evolve.cases import WeakCase
from skerry.evolve.gains import GainScale
from skerry.evolve.origin import Origin, Topic
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import (
    Attempt,
    Child,
    Completion,
    Credit,
    Evaluation,
    Migration,
    Program,
    Prompt,
    Proposal,
    Update,
)


class Choices(Protocol):
    """The random choices behind one proposal, as they are being made."""

    rng: Random
    origin: Origin

    def pick(self, topic: Topic, weights: Mapping[str, float]) -> str:
        """One of the options: by its weight, or by the topic's bandit if it has one. The origin records it."""


class Selection(NamedTuple):
    """Programs of one island: parents to change, and examples to show beside them."""

    island: int
    parents: list[Program]
    examples: list[Program]


class IslandView(Protocol):
    """The programs of one island."""

    @property
    def members(self) -> Mapping[int, Program]:
        """All of them, by their ids."""

    def leaders(self, count: int) -> list[Program]:
        """One program of each of the fittest niches, the best first."""


class Population(Protocol):
    """The programs that can become parents. Admitting the same ones in the same order restores it."""

    @property
    def islands(self) -> Sequence[IslandView]:
        """Its islands as they are now."""

    @property
    def needs_credits(self) -> bool:
        """Whether `credit` has any effect. If not, a resume need not replay the failures."""

    def admit(self, program: Program) -> Sequence[Migration]:
        """Take in a program, and tell of any migrations that it set off."""

    def credit(self, credit: Credit) -> None:
        """Note how an attempt compares with its parent."""

    def select(self, choices: Choices, parents: int, examples: int) -> Selection:
        """At most as many different programs as were asked for. There is a parent once any program has scored."""

    def weakest_cases(self, program: Program, count: int, rng: Random) -> Sequence[WeakCase]:
        """The test cases on which a program has most to gain."""

    def mark_tried(self, program: Program) -> None:
        """Note that a program was a parent before the run was resumed."""


class RejectionsView(Protocol):
    """What the user has rejected, which no prompt may show."""

    @property
    def count(self) -> int:
        """How many attempts the user has named."""

    @property
    def withdrawn(self) -> Set[int]:
        """The ids of those attempts, of the descendants that keep their changes, and of their duplicates."""

    def is_quoted_in(self, text: str) -> bool:
        """Whether a text holds the code of a rejected change."""


class SearchView(Protocol):
    """What an operator may read when it plans a group."""

    population: Population
    seed_program: Program | None  # in a problem without a seed, the first program that scored
    gains: GainScale
    hints: Sequence[str]  # what the user has told the run, the oldest first

    @property
    def best(self) -> Program | None:
        """The best program so far, if any has scored."""

    @property
    def store(self) -> Reader:
        """All that the run has stored."""

    @property
    def rejections(self) -> RejectionsView:
        """What the user has rejected."""

    def tried_on(self, parent: Program | None, island: int, count: int) -> Sequence[Attempt]:
        """The models' latest attempts on a parent, or at a first program, that ended differently, oldest first."""

    def say_once(self, topic: str, message: str) -> None:
        """Tell the user, unless the topic has come up before."""


class Group(Protocol):
    """Where an operator hands in the children of one proposal. Each is stored at once, and is a sample."""

    @property
    def remaining(self) -> int:
        """How many more children it may hand in. This falls to 0 when the run is stopping."""

    async def is_known(self, source: str) -> bool:
        """Whether this source would be a duplicate."""

    async def submit(self, children: Sequence[Child]) -> None:
        """Hand in children, without waiting for their evaluation."""

    async def score(self, source: str) -> Attempt:
        """Hand in one child, and wait for its outcome."""

    def revise(self, proposal: Proposal) -> None:
        """Give the group other parents or another prompt, before its first child. Its number and size must stay."""

    async def finished(self) -> list[Attempt]:
        """Wait for the outcomes of the children that were handed in."""


class Operator(Protocol):
    """A way to make children from parents. It may ask a model once, several times or never."""

    name: str
    size: int  # the samples that a group usually takes

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        """Choose parents and plan a group. None means that it can do nothing with the parent that it drew."""

    async def generate(self, proposal: Proposal, group: Group) -> None:
        """Hand in the children: at most `group.remaining`, and none only if the next turn is sure to differ."""


Weights = Mapping[Operator, float]


class Policy(Protocol):
    """A language model, wherever it runs."""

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
    """Whatever scores programs."""

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """Score a program. `start` is its parent's solution, and `record` the best fitness so far."""


class ToDemonstration(Protocol):
    """Turns a child, whichever operator made it, into something that a model can be trained on."""

    def __call__(self, parent: Program, child: Program) -> Sequence[tuple[Prompt, str]]:
        """Prompts about the parent, each with the reply that leads to the child. A reply excludes its prefill."""


class Learner(Protocol):
    """Trains a model on the results of the search."""

    def recall(self, program: Program) -> None:
        """Note a program that was found before this learner started."""

    def observe(self, group: Sequence[Attempt]) -> None:
        """Take the finished attempts of one proposal."""

    def reinforce(self, replies: Sequence[Completion], rewards: Sequence[float]) -> None:
        """Take the main model's replies to one question that asked for no program, with what each earned."""

    def begin_epoch(self) -> None:
        """A new epoch begins, with whose scores the earlier ones cannot be compared."""

    def withdraw(self, ids: Set[int]) -> None:
        """Learn nothing more from these attempts, or from the replies about them."""

    @property
    def ready(self) -> bool:
        """Whether enough groups have finished for an update."""

    async def update(self) -> Update | None:
        """Train on what was observed. None if it held nothing to learn from."""
