"""What an advisor is, what it may change in a prompt, and what it may ask of the loop."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from skerry.evolve.search.bandits import Choices
from skerry.evolve.search.progress import Progress
from skerry.evolve.types import Attempt, Evaluation, Program

_MAX_LINE_CHARACTERS = 300


@dataclass(frozen=True)
class Brief:
    """What a prompt is to hold."""

    island: int
    parents: Sequence[Program]
    examples: Sequence[Program]
    notes: tuple[str, ...] = ()
    system: str = ""  # empty for the template's
    broken: Program | None = None  # a failed child to mend; it has no score
    feedback: bool = True

    def shrinking(self) -> Iterator["Brief"]:
        """Ever shorter ones. Examples go first, then the notes and the mate, then the feedback."""
        for kept in range(len(self.examples), -1, -1):
            yield replace(self, examples=self.examples[:kept])
        yield (bare := replace(self, parents=self.parents[:1], examples=[], notes=()))
        yield replace(bare, feedback=False)


class AdvisorContext(Protocol):
    progress: Progress

    async def ask(self, question: str) -> str:
        """The main model's answer, or nothing if it cannot be had. It costs tokens, but is not a sample."""

    async def try_out(self, source: str, parent: Program) -> Evaluation: ...

    async def adopt(self, source: str, result: Evaluation, parent: Program, operator: str) -> None:
        """Store and admit a program that no model wrote."""


class Advisor:
    """`state` is plain JSON. It is stored after every group, and given back when a run resumes."""

    name: str
    state: dict[str, Any]

    def advise(self, brief: Brief, choices: Choices) -> Brief:
        return brief

    def observe(self, group: Sequence[Attempt], children: Sequence[Program]) -> None:
        """A group has finished. `children` are those of its attempts that scored."""

    async def consult(self, context: AdvisorContext) -> None:
        """Do whatever slow work is due. No two of these run at once."""


def statements_in(answer: str, most: int) -> list[str]:
    """The lines of prose in a model's answer, without their bullets."""
    prose = re.sub(r"```.*?(```|\Z)", "", answer.rpartition("</think>")[2], flags=re.DOTALL)
    lines = (re.sub(r"^\s*([-*]|\d+[.)])\s+", "", line).strip() for line in prose.splitlines())
    return [line[:_MAX_LINE_CHARACTERS] for line in lines if len(line.split()) > 2 and not line.endswith(":")][:most]
