"""Running the methods between groups: their state, their questions to the model, their own programs."""

import asyncio
import math
import zlib
from collections.abc import Sequence
from contextlib import suppress

from skerry.evolve.errors import BudgetSpent, SkerryError
from skerry.evolve.method import Method
from skerry.evolve.models.questions import ask
from skerry.evolve.prompting.breakpoints import question_prompt
from skerry.evolve.protocols import Model, SearchView
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.store.record import MethodState
from skerry.evolve.types import Attempt, Child, Evaluation, Program, Proposal

_SYSTEM = "You advise a search for better programs. Be brief and specific."


class MethodRunner:
    """Calls the methods' hooks, stores their state, and is the `LoopView` that they work through."""

    def __init__(
        self, methods: Sequence[Method], pipeline: Pipeline, model: Model | None, request_slots: asyncio.Semaphore
    ) -> None:
        self._methods, self._pipeline, self._state = methods, pipeline, pipeline.state
        self._model, self._request_slots = model, request_slots
        self._consulting = asyncio.Lock()
        self._adopted: list[Attempt] = []
        self._stored = dict(self._state.store.record.method_states)
        for method in methods:
            self._restore(method)
            method.start(self._state)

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

    def on_rejection(self) -> None:
        """Tell the methods of a rejection, after which the population is a new one."""
        for method in self._methods:
            method.on_rejection(self._state.rejections.withdrawn)
            method.start(self._state)

    async def on_group_end(self, group: Sequence[Attempt]) -> list[Attempt]:
        """Let the methods do what is due. Returns the attempts that they made."""
        if not self._methods:
            return []
        self._show(group)
        if not self._consulting.locked() and self._state.progress.stopped != "error":
            async with self._consulting:
                for method in self._methods:
                    await method.consult(self)
        self._save()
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

    def _show(self, whole: Sequence[Attempt]) -> None:
        rejections, proposal = self._state.rejections, whole[0].proposal
        group = [attempt for attempt in map(rejections.applied_to, whole) if attempt.counts]
        if not group or not proposal.model or rejections.has_withdrawn_parent(proposal.parents):
            return
        children = [child for attempt in group if (child := attempt.program(self._state.store.direction))]
        parent = proposal.parents[0].fitness if proposal.parents else -math.inf
        gains = {child.id for child in children if self._state.gains.is_gain(child, parent)}
        for method in self._methods:
            method.on_group_end(group, children, gains)

    def _save(self) -> None:
        """The state of a method that this process lacks stays as it is, for a later resume."""
        keeping = [one for one in self._methods if one.state or one.epoch_state or one.name in self._stored]
        if keeping:
            self._stored |= {method.name: self._snapshot(method) for method in keeping}
            self._state.store.record.method_states = self._stored

    def _snapshot(self, method: Method) -> MethodState:
        _check_plain(method.state, f"{method.name}.state")
        _check_plain(method.epoch_state, f"{method.name}.epoch_state")
        return MethodState(
            state=method.state,
            epoch_state=method.epoch_state,
            epoch=self._state.epoch.number,
            rejections=self._state.rejections.count,
        )

    def _restore(self, method: Method) -> None:
        # A method's defaults are checked here, before any sample is spent.
        stored = self._stored.get(method.name) or self._snapshot(method)
        method.state |= stored["state"]
        if stored["epoch"] == self._state.epoch.number:
            method.epoch_state |= stored["epoch_state"]
        if stored["rejections"] != self._state.rejections.count:
            method.on_rejection(self._state.rejections.withdrawn)


def _check_plain(value: object, path: str) -> None:
    """Refuse a state that a resume would bring back as something else."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise SkerryError(f"A method's state must be plain JSON, but the key {key!r} of {path} is no string.")
            _check_plain(item, f"{path}[{key!r}]")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check_plain(item, f"{path}[{index}]")
    elif not isinstance(value, str | int | float | None):
        raise SkerryError(f"A method's state must be plain JSON, but {path} is of type {type(value).__name__}.")
