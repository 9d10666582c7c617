"""What an advisor is, what it may change in a prompt, and what it may ask of the loop."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

from skerry.evolve.prompting.brief import Brief
from skerry.evolve.protocols import Choices
from skerry.evolve.types import Attempt, Evaluation, Program

_MAX_LINE_CHARACTERS = 300


class AdvisorContext(Protocol):
    """What an advisor may read and do between groups."""

    @property
    def best(self) -> Program | None:
        """The best program so far, if any has scored."""

    @property
    def samples(self) -> int:
        """How many samples have finished."""

    @property
    def since_best(self) -> int:
        """How many of them finished after the best was found."""

    async def ask(self, question: str) -> str:
        """The main model's answer, or nothing if it cannot be had. It costs tokens, but is not a sample."""

    async def try_out(self, source: str, parent: Program) -> Evaluation:
        """Score a source, without storing it or using a sample."""

    async def adopt(self, source: str, result: Evaluation, parent: Program, operator: str) -> None:
        """Store and admit a program that no model wrote."""


class Advisor:
    """A part that works between groups. Its `state` is plain JSON, and is stored so that it survives a resume."""

    name: str
    state: dict[str, Any]

    def advise(self, brief: Brief, choices: Choices) -> Brief:
        """The brief for the next prompt, with whatever this advisor adds."""
        return brief

    def observe(self, group: Sequence[Attempt], children: Sequence[Program]) -> None:
        """A model's group has finished. `children` are those of its attempts that scored."""

    def forget_scores(self) -> None:
        """A new epoch has begun, with whose scores the earlier ones cannot be compared."""

    async def consult(self, context: AdvisorContext) -> None:
        """Do whatever slow work is due. No two of these run at once."""


def statements_in(answer: str, most: int) -> list[str]:
    """The lines of prose in a model's answer, without their bullets."""
    prose = re.sub(r"```.*?(```|\Z)", "", answer.rpartition("</think>")[2], flags=re.DOTALL)
    lines = (re.sub(r"^\s*([-*]|\d+[.)])\s+", "", line).strip() for line in prose.splitlines())
    return [line[:_MAX_LINE_CHARACTERS] for line in lines if len(line.split()) > 2 and not line.endswith(":")][:most]
