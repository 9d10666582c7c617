"""System prompts that are mutated, crossed, and rated by their children. A group has one prompt."""

from collections.abc import Sequence, Set
from dataclasses import replace
from random import Random

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.models.questions import statements_in
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices
from skerry.evolve.types import Attempt, Program

POPULATION = 6


class SystemPrompts(Method):
    """Keeps a small population of system prompts, and has the model breed another now and then."""

    name = "system prompts"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.state = {"tallies": {}, "samples": 0, "bred": 0}  # a tally is [children that improved, replies]

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.advice.prompts_interval)

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        return replace(context, system=self._draw(choices.rng)) if self.state["tallies"] else context

    def on_group_end(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        proposal, tallies = group[0].proposal, self.state["tallies"]
        self.state["samples"] += len(group)
        if not tallies:
            tallies[proposal.prompt.system] = [0, 0]
        if tally := tallies.get(proposal.prompt.system):
            tally[0] += len(gains)
            tally[1] += len(group)

    async def consult(self, loop: LoopView) -> None:
        if self.state["samples"] < self.settings.advice.prompts_interval:
            return
        self.state |= {"samples": 0, "bred": self.state["bred"] + 1}
        rng = Random(self.state["bred"])
        parents = list(dict.fromkeys(self._draw(rng) for _ in range(2)))
        task = "Merge the best of both into one" if len(parents) == 2 else "Write a better one"
        shown = "\n".join(f"Instruction: {parent}" for parent in parents)
        answer = await loop.ask(
            f"A programmer works on this task:\n{self.problem.description}",
            f"{shown}\n\n{task}, so that the programmer finds better programs. Answer with the instruction alone.",
        )
        tallies = self.state["tallies"]
        if (child := " ".join(statements_in(answer, 3))) and child not in tallies:
            if len(tallies) == POPULATION:
                del tallies[self._ranked()[-1]]
            tallies[child] = [0, 0]

    def _ranked(self) -> list[str]:
        """By the share of replies that improved. The prior makes an untried prompt look good."""
        tallies = self.state["tallies"]
        return sorted(tallies, key=lambda text: -(tallies[text][0] + 1) / (tallies[text][1] + 2))

    def _draw(self, rng: Random) -> str:
        ranked = self._ranked()
        return rng.choices(ranked, [1 / (1 + rank) for rank in range(len(ranked))])[0]
