"""When the best stops rising, the model proposes new approaches, and prompts take turns with them."""

from collections.abc import Set
from dataclasses import replace

from skerry.evolve.advisors.base import Advisor, AdvisorContext
from skerry.evolve.code.blocks import without_markers
from skerry.evolve.models.questions import statements_in
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices

_APPROACHES, _USES = 3, 2


class Directions(Advisor):
    """Asks for new approaches after `patience` samples without a new best."""

    name = "directions"

    def __init__(self, patience: int, description: str) -> None:
        self._patience, self._description = patience, description
        self.state = {"waiting": [], "asked_at": 0}

    def advise(self, brief: PromptContext, choices: Choices) -> PromptContext:
        if not self.state["waiting"] or brief.broken:
            return brief
        return replace(brief, notes=(*brief.notes, f"Try this approach: {self.state['waiting'].pop(0)}"))

    def forget_withdrawn(self, ids: Set[int]) -> None:
        self.state["waiting"] = []

    async def consult(self, context: AdvisorContext) -> None:
        if not context.best or min(context.since_best, context.samples - self.state["asked_at"]) < self._patience:
            return
        self.state["asked_at"] = context.samples
        answer = await context.ask(
            self._description,
            f"The best program has stopped improving:\n{without_markers(context.best.source)}\n"
            f"Name {_APPROACHES} quite different approaches, one sentence on each line, without code.",
        )
        self.state["waiting"] = statements_in(answer, _APPROACHES) * _USES
