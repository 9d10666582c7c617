"""A bounded memory of what worked and what failed, and the user's notes. The relevant ones enter prompts."""

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import product

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.models.questions import statements_in
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.history import change_between
from skerry.evolve.prompting.passages import most_relevant, read_notes
from skerry.evolve.protocols import Choices
from skerry.evolve.types import Attempt, Program

_EVIDENCE_KEPT, _FEEDBACK_CHARACTERS, _NEW_LESSONS = 4, 500, 3


class Lessons(Method):
    """Has the model condense recent gains and failures, and adds the most relevant lessons to prompts."""

    name = "lessons"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._settings, self._notes = setup.settings.advice, read_notes(setup.settings.advice.notes)
        self.state = {"lessons": [], "samples": 0}
        self.epoch_state = {"worked": [], "failed": []}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.advice.lessons_interval or settings.advice.notes)

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        parent = context.current
        query = f"{self.problem.description} {parent.source} {parent.feedback}"
        found = most_relevant([*self.state["lessons"], *self._notes], query, self._settings.lessons_shown)
        return replace(context, notes=(*context.notes, *(f"Note: {text}" for text in found)))

    def on_group_end(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        if not self._settings.lessons_interval:
            return
        self.state["samples"] += len(group)
        for parent, child in product(group[0].parents[:1], children):
            self._keep("worked" if child.id in gains else "failed", _change(parent, child))
        for attempt in group:
            if attempt.fingerprint and attempt.evaluation and attempt.evaluation.score is None:
                self._keep("failed", attempt.evaluation.feedback[:_FEEDBACK_CHARACTERS])

    def on_rejection(self, ids: Set[int]) -> None:
        """A lesson does not say which attempts taught it, so all of them go."""
        self.state["lessons"], self.epoch_state = [], {"worked": [], "failed": []}

    async def consult(self, loop: LoopView) -> None:
        if not 0 < self._settings.lessons_interval <= self.state["samples"]:
            return
        worked, failed = ("\n\n".join(self.epoch_state[kind]) or "None." for kind in ("worked", "failed"))
        self.state["samples"], self.epoch_state = 0, {"worked": [], "failed": []}
        answer = await loop.ask(
            self.problem.description,
            f"Changes that helped:\n{worked}\n\nChanges that did not:\n{failed}\n\n"
            f"State up to {_NEW_LESSONS} lessons for the next attempts, one sentence on each line.",
        )
        lessons = dict.fromkeys([*self.state["lessons"], *statements_in(answer, _NEW_LESSONS)])
        self.state["lessons"] = list(lessons)[-self._settings.lessons_kept :]

    def _keep(self, kind: str, evidence: str) -> None:
        self.epoch_state[kind] = [*self.epoch_state[kind], evidence][-_EVIDENCE_KEPT:]


def _change(parent: Program, child: Program) -> str:
    return f"Score {parent.score:.5g} to {child.score:.5g}:\n{change_between(parent.source, child.source)}"
