"""When the best stops rising, the model proposes new approaches, and prompts take turns with them."""

from collections.abc import Set
from dataclasses import replace

from skerry.evolve.code.blocks import without_markers
from skerry.evolve.config.settings import Settings
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.models.questions import statements_in
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices

_APPROACHES, _USES = 3, 2


class Directions(Method):
    """Asks for new approaches after `advice.stagnation` samples without a new best."""

    name = "directions"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.state = {"waiting": [], "asked_at": 0}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.advice.stagnation)

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        if not self.state["waiting"] or context.broken:
            return context
        return replace(context, notes=(*context.notes, f"Try this approach: {self.state['waiting'].pop(0)}"))

    def on_rejection(self, ids: Set[int]) -> None:
        self.state["waiting"] = []

    async def consult(self, loop: LoopView) -> None:
        waited = min(loop.since_best, loop.samples - self.state["asked_at"])
        if not loop.best or waited < self.settings.advice.stagnation:
            return
        self.state["asked_at"] = loop.samples
        answer = await loop.ask(
            self.problem.description,
            f"The best program has stopped improving:\n{without_markers(loop.best.source)}\n"
            f"Name {_APPROACHES} quite different approaches, one sentence on each line, without code.",
        )
        self.state["waiting"] = statements_in(answer, _APPROACHES) * _USES
