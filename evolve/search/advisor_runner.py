"""Running the advisors between groups: their state, their questions to the model, their own programs."""

import asyncio
import math
import zlib
from collections.abc import Sequence
from contextlib import suppress

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.errors import BudgetSpent
from skerry.evolve.models.questions import ask
from skerry.evolve.prompting.breakpoints import question_prompt
from skerry.evolve.protocols import Model, SearchView
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.types import Attempt, Child, Evaluation, Program, Proposal

_SYSTEM = "You advise a search for better programs. Be brief and specific."


class AdvisorRunner:
    """Calls the advisors, stores their state, and is the context that they work through."""

    def __init__(
        self, advisors: Sequence[Advisor], pipeline: Pipeline, model: Model | None, slots: asyncio.Semaphore
    ) -> None:
        self._advisors, self._pipeline, self._state = advisors, pipeline, pipeline.state
        self._model, self._request_slots = model, slots
        self._consulting = asyncio.Lock()
        self._adopted: list[Attempt] = []
        stored = self._state.store.record.advisors
        for advisor in advisors:
            advisor.state |= stored.get(advisor.name, {})
            if stored.get("epoch", 0) != self._state.epoch.number:
                advisor.forget_scores()
            if stored.get("rejections", 0) != self._state.rejections.count:
                advisor.forget_withdrawn(self._state.rejections.withdrawn)
            advisor.start(self._state)

    @property
    def search(self) -> SearchView:
        return self._state

    @property
    def best(self) -> Program | None:
        return self._state.best

    @property
    def samples(self) -> int:
        return self._state.progress.outcomes.total()

    @property
    def since_best(self) -> int:
        return self._state.progress.since_best

    def forget_withdrawn(self) -> None:
        """Tell the advisors of a rejection, after which the population is a new one."""
        for advisor in self._advisors:
            advisor.forget_withdrawn(self._state.rejections.withdrawn)
            advisor.start(self._state)

    async def on_group_end(self, group: Sequence[Attempt]) -> list[Attempt]:
        """Let the advisors do what is due. Returns the attempts that they made."""
        if not self._advisors:
            return []
        rejections, proposal = self._state.rejections, group[0].proposal
        group = [attempt for attempt in map(rejections.applied_to, group) if attempt.counts]
        if group and proposal.model and not rejections.has_withdrawn_parent(proposal.parents):
            children = [child for attempt in group if (child := attempt.program(self._state.store.direction))]
            parent = group[0].parents[0].fitness if group[0].parents else -math.inf
            gains = {child.id for child in children if self._state.gains.is_gain(child, parent)}
            for advisor in self._advisors:
                advisor.observe(group, children, gains)
        if not self._consulting.locked() and self._state.progress.stopped != "error":
            async with self._consulting:
                for advisor in self._advisors:
                    await advisor.consult(self)
        states = {advisor.name: advisor.state for advisor in self._advisors}
        self._state.store.record.advisors = {
            **states,
            "epoch": self._state.epoch.number,
            "rejections": rejections.count,
        }
        adopted, self._adopted = self._adopted, []
        return adopted

    async def ask(self, stable: str, varying: str = "") -> str:
        prompt = question_prompt(_SYSTEM, stable, varying)
        seed = zlib.crc32(f"{self._state.seed}/{self.samples}/{prompt.user}".encode()) >> 1
        # A question from before a rejection may show the rejected program, and its answer may recommend it.
        rejections, before, answer = self._state.rejections, self._state.rejections.count, ""
        with suppress(BudgetSpent):
            async with self._request_slots:
                if self._model and rejections.count == before:
                    answer = await ask(self._model, prompt, seed)
        return answer if rejections.count == before else ""

    async def try_out(self, source: str, parent: Program) -> Evaluation:
        return await self._pipeline.evaluate(source, [parent])

    async def adopt(self, source: str, result: Evaluation, parent: Program, operator: str) -> None:
        if await self._pipeline.is_known(source):
            return
        proposal = Proposal(operator, parent.island or 0, (parent,), sampled=False, number=self._state.next_proposal())
        (attempt,) = await self._pipeline.receive(proposal, [Child(source)], result)
        await self._pipeline.admit(attempt)
        self._adopted.append(attempt)
