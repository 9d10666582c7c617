"""What an advisor is, what it may change in a prompt, and what it may ask of the loop."""

from collections.abc import Sequence, Set
from typing import Any, Protocol

from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, SearchView
from skerry.evolve.types import Attempt, Evaluation, Program


class AdvisorContext(Protocol):
    """What an advisor may read and do between groups."""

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


class Advisor:
    """A part that works between groups. Its `state` is plain JSON, and is stored so that it survives a resume."""

    name: str
    state: dict[str, Any]

    def start(self, search: SearchView) -> None:
        """The search is about to begin or go on, and any stored state is back."""

    def advise(self, brief: PromptContext, choices: Choices) -> PromptContext:
        """The brief for the next prompt, with whatever this advisor adds."""
        return brief

    def observe(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        """A model's group has finished. `children` scored, and those whose ids are in `gains` were gains."""

    def forget_scores(self) -> None:
        """A new epoch has begun, with whose scores the earlier ones cannot be compared."""

    def forget_withdrawn(self, ids: Set[int]) -> None:
        """The user has had these attempts withdrawn, so nothing that may come from them can enter a prompt."""

    async def consult(self, context: AdvisorContext) -> None:
        """Do whatever slow work is due. No two of these run at once."""
