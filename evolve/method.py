"""A search method: one part that may change the operators, the population and the prompts, and work between groups."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol

from skerry.evolve.cases import WeakCase
from skerry.evolve.config.settings import Settings
from skerry.evolve.operators.mix import OperatorMix
from skerry.evolve.origin import Origin
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, IslandView, Population, SearchView, Selection
from skerry.evolve.types import Attempt, Credit, Evaluation, Migration, Program, Proposal


class SelectionSandbox(Protocol):
    """Runs a model's code for selecting parents on the populations in `start`, and gives its draws as the solution."""

    async def evaluate(self, source: str, *, start: str | None, seed: int) -> Evaluation:
        """The checked draws, or the reason why there are none."""


@dataclass(frozen=True)
class Setup:
    """What a method is made from, before the run's folder or any model is opened."""

    problem: Problem
    settings: Settings
    sandbox: SelectionSandbox


class LoopView(Protocol):
    """What a method may read and do between groups."""

    @property
    def search(self) -> SearchView:
        """The population, and a way to tell the user something."""

    @property
    def best(self) -> Program | None:
        """The best program so far, if any has scored."""

    @property
    def samples(self) -> int:
        """How many samples have finished."""

    @property
    def since_best(self) -> int:
        """How many of them finished after the best score last made a real gain."""

    async def ask(self, stable: str, varying: str = "") -> str:
        """The main model's answer, or nothing if it cannot be had. It costs tokens, but is not a sample.

        The question comes in two parts, of which the first is the same whenever it is asked.
        """

    async def try_out(self, source: str, parent: Program) -> Evaluation:
        """Score a source, without storing it or using a sample."""

    async def adopt(self, source: str, result: Evaluation, parent: Program, operator: str) -> None:
        """Store and admit a program that no model wrote."""


class Method:
    """Every hook does nothing by default. A method is made anew for each epoch and for each resume.

    Attributes:
        name: What its state is stored under. Default: the name of the class.
        state: Plain JSON, which is stored after each group and is back before `start`.
        epoch_state: The same, but a new epoch drops it. What depends on scores belongs here.
    """

    name: str
    is_repeatable = False  # Its advice follows from the parent alone, so the check of the model may use it too.

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def __init__(self, setup: Setup) -> None:
        self.problem, self.settings = setup.problem, setup.settings
        self.state: dict[str, Any] = {}
        self.epoch_state: dict[str, Any] = {}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        """Whether a run with these settings uses the method."""
        return True

    def operators(self, mix: OperatorMix) -> OperatorMix:
        """The run's operators, with any that this method adds or changes."""
        return mix

    def wrap(self, inner: Population) -> Population:
        """The population that the search will use. It is still empty, and is made again after a rejection."""
        return inner

    def start(self, search: SearchView) -> None:
        """The population has been filled from the store, and the search is about to begin or go on."""

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        """What the next prompt is to hold."""
        return context

    def group_size(self, proposal: Proposal, search: SearchView, choices: Choices) -> int:
        """How many replies a model's prompt gets."""
        return proposal.size

    def share_factor(self, origin: Origin) -> float:
        """The multiple of its usual share that the operator behind this origin should now get."""
        return 1.0

    def on_result(self, credit: Credit) -> None:
        """An attempt has finished. A resume replays these, so what follows from them needs no `state`."""

    def on_group_end(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        """A model's group has finished. `children` scored, and those whose ids are in `gains` made real gains."""

    async def consult(self, loop: LoopView) -> None:
        """Do whatever slow work is due after a group. No two of these run at once."""

    def on_rejection(self, ids: Set[int]) -> None:
        """The user has had these attempts withdrawn, so nothing that may come from them can enter a prompt."""

    @property
    def needs_credits(self) -> bool:
        """Whether `on_result` does anything, since its replay takes time."""
        return type(self).on_result is not Method.on_result

    @property
    def moves_shares(self) -> bool:
        """Whether `share_factor` does anything."""
        return type(self).share_factor is not Method.share_factor


class PopulationWrapper:
    """Passes everything on to another population. A subclass changes only what its method is about."""

    def __init__(self, inner: Population) -> None:
        self.inner = inner

    @property
    def islands(self) -> Sequence[IslandView]:
        return self.inner.islands

    @property
    def needs_credits(self) -> bool:
        return self.inner.needs_credits

    def admit(self, program: Program) -> Sequence[Migration]:
        return self.inner.admit(program)

    def credit(self, credit: Credit) -> None:
        self.inner.credit(credit)

    def select(self, choices: Choices, parents: int, examples: int) -> Selection:
        return self.inner.select(choices, parents, examples)

    def weakest_cases(self, program: Program, count: int, rng: Random) -> Sequence[WeakCase]:
        return self.inner.weakest_cases(program, count, rng)

    def mark_tried(self, program: Program) -> None:
        self.inner.mark_tried(program)
