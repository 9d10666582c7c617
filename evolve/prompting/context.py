"""The contents of a prompt, before they are put into words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skerry.evolve.cases import WeakCase
from skerry.evolve.types import Attempt, Program

_BLANK = Program(0, "", math.nan, math.nan, "")


@dataclass(frozen=True)
class PromptContext:
    """What a prompt is to hold. One without parents asks for a first program."""

    island: int
    parents: Sequence[Program]
    examples: Sequence[Program] = ()
    history: Sequence[Attempt] = ()  # earlier attempts on the first parent
    weak_cases: Sequence[WeakCase] = ()  # of the first parent
    best: Program | None = None
    notes: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()  # the user's own, which stay when the notes must go
    plan: str = ""  # what the reply is to carry out, which stays too
    system: str = ""  # empty for the template's
    broken: Program | None = None  # a failed child to mend; it has no score
    reference: str = ""  # code beside the program, which is the same all run
    excerpt: str = ""  # all that is shown of a parent that is too long
    profile: str = ""  # where the parent's time goes
    frozen_text: bool = True
    feedback: bool = True

    @property
    def current(self) -> Program:
        """The program that the reply will edit. It is blank, and has no score, if there is none yet."""
        return self.broken or next(iter(self.parents), _BLANK)

    def shrinking(self) -> Iterator["PromptContext"]:
        """Ever shorter contexts. The last shows only the part of the parent that may change."""
        for kept in range(len(self.examples), -1, -1):
            yield replace(self, examples=self.examples[:kept])
        yield (context := replace(self, parents=self.parents[:1], examples=(), notes=(), history=self.history[-1:]))
        yield (context := replace(context, frozen_text=False, reference=""))
        yield replace(context, history=(), weak_cases=(), feedback=False, profile="")
