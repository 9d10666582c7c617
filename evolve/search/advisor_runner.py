"""Running the advisors between groups: their state, their questions to the model, their own programs."""

import asyncio
import zlib
from collections.abc import Sequence

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.errors import BudgetSpent, PromptTooLong
from skerry.evolve.protocols import Evaluator, Model
from skerry.evolve.search.state import State
from skerry.evolve.types import Attempt, Evaluation, Program, Prompt, Proposal

_SYSTEM = "You advise a search for better programs. Be brief and specific."


class AdvisorRunner:
    def __init__(
        self, advisors: Sequence[Advisor], state: State, model: Model, evaluator: Evaluator, slots: asyncio.Semaphore
    ) -> None:
        self._advisors, self._state, self._model = advisors, state, model
        self._evaluator, self._request_slots = evaluator, slots
        self._consulting = asyncio.Lock()
        self.progress = state.progress
        stored = state.store.meta("advisors") or {}
        for advisor in advisors:
            advisor.state |= stored.get(advisor.name, {})

    async def on_group_end(self, group: Sequence[Attempt]) -> None:
        if not self._advisors:
            return
        children = [child for attempt in group if (child := attempt.program(self._state.store.direction))]
        for advisor in self._advisors:
            advisor.observe(group, children)
        if not self._consulting.locked():
            async with self._consulting:
                for advisor in self._advisors:
                    await advisor.consult(self)
        self._state.store.set_meta(advisors={advisor.name: advisor.state for advisor in self._advisors})

    async def ask(self, question: str) -> str:
        prompt = Prompt(_SYSTEM, question)
        if not self._model.policy.fits(prompt):
            return ""
        seed = zlib.crc32(f"{self._state.seed}/{self.progress.outcomes.total()}/{question}".encode()) >> 1
        try:
            async with self._request_slots:
                (answer,) = await self._model.policy.sample(
                    Proposal(0, 0, "advice", (), prompt, seed, self._model.name), 1
                )
        except (PromptTooLong, BudgetSpent):
            return ""
        return answer.text.rpartition("\n")[0] or answer.text if answer.truncated else answer.text

    async def try_out(self, source: str, parent: Program) -> Evaluation:
        start = self._state.store.solution(parent.id)
        return await self._evaluator.evaluate(source, start=start, record=self.progress.best.fitness)

    async def adopt(self, source: str, result: Evaluation, parent: Program, operator: str) -> None:
        async with self._request_slots:  # replies that were asked for earlier get the earlier ids
            proposal = Proposal(self._state.next_proposal(), parent.island or 0, operator, (parent,), Prompt("", ""), 0)
            if attempt := self._state.intake.derived(proposal, source, result):
                self._state.store.add_replies([attempt])
                self._state.admit(attempt)
