"""The coordinator: select, sample, store, evaluate, admit, learn."""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.config.settings import Stop
from skerry.evolve.errors import BudgetSpent, PromptTooLong
from skerry.evolve.protocols import Evaluator, Learner, Model
from skerry.evolve.search.advisor_runner import AdvisorRunner
from skerry.evolve.search.proposer import Proposer
from skerry.evolve.search.state import State
from skerry.evolve.types import Attempt, Proposal


@dataclass(frozen=True)
class Plan:
    concurrency: int
    workers: int
    stop: Stop


class Search:
    def __init__(
        self,
        plan: Plan,
        state: State,
        proposer: Proposer,
        models: Sequence[Model],
        evaluator: Evaluator,
        learner: Learner | None = None,
        advisors: Sequence[Advisor] = (),
    ) -> None:
        self._plan, self._state, self._store, self._progress = plan, state, state.store, state.progress
        self._proposer, self._evaluator, self._learner = proposer, evaluator, learner
        self._models = {model.name: model for model in models}
        # Enough groups to keep every request slot and worker busy, and no more: waiting groups grow stale.
        evaluating = math.ceil(plan.workers / min(model.group_size for model in models))
        self._open_groups = evaluating if plan.concurrency == 1 else plan.concurrency + 2 * evaluating
        self._request_slots = asyncio.Semaphore(plan.concurrency)
        self._training = asyncio.Lock()
        self._advisors = AdvisorRunner(advisors, state, models[0], evaluator, self._request_slots)
        self._requested = self._progress.samples

    async def run(self) -> str:
        """Search until a stop rule holds, and name that rule."""
        self._store.start_clock()
        self._state.observer.show(self._progress)
        try:
            await self._finish_stored_replies()
            async with asyncio.TaskGroup() as tasks:
                await (self._in_order(tasks) if self._plan.concurrency == 1 else self._as_they_come(tasks))
        except ExceptionGroup as failures:
            raise _first(failures) from None
        return self._stop_reason() or "samples"

    async def _as_they_come(self, tasks: asyncio.TaskGroup) -> None:
        group_slots = asyncio.Semaphore(self._open_groups)

        async def explore(proposal: Proposal, count: int) -> None:
            await self._learn(await self._sample_group(proposal, count, admit=True))
            group_slots.release()

        while True:
            await group_slots.acquire()
            await self._request_slots.acquire()
            if not (request := self._next_request()):
                self._request_slots.release()
                return
            tasks.create_task(explore(*request))

    async def _in_order(self, tasks: asyncio.TaskGroup) -> None:
        """With one request at a time, groups are admitted in order, so that timing cannot change the run."""
        groups: deque[asyncio.Task[list[Attempt]]] = deque()
        while True:
            while len(groups) < self._open_groups and (request := self._next_request()):
                await self._request_slots.acquire()
                groups.append(tasks.create_task(self._sample_group(*request, admit=False)))
            if not groups:
                return
            group = await groups.popleft()
            for attempt in group:
                self._state.admit(attempt)
            await self._learn(group)

    def _next_request(self) -> tuple[Proposal, int] | None:
        """A proposal and the size of its group, or None when the run is over."""
        if self._requested >= self._progress.budget or self._stop_reason():
            return None
        proposal = self._proposer.propose(self._state.next_proposal())
        count = min(self._models[proposal.model].group_size, self._progress.budget - self._requested)
        self._requested += count
        return proposal, count

    def _stop_reason(self) -> str | None:
        return self._progress.stop_reason(self._plan.stop, self._store.direction, self._store.elapsed)

    async def _sample_group(self, proposal: Proposal, count: int, *, admit: bool) -> list[Attempt]:
        """Fill a group, in a request slot that the caller acquired, and evaluate it."""
        settling: list[asyncio.Task[Attempt]] = []
        async with asyncio.TaskGroup() as tasks:
            while missing := count - len(settling):
                try:
                    completions = await self._models[proposal.model].policy.sample(proposal, missing)
                except PromptTooLong:
                    proposal = self._proposer.propose(self._state.next_proposal())
                    continue
                except BudgetSpent:
                    self._progress.budget_spent = True
                    break
                attempts = self._state.receive(proposal, completions)
                settling += [tasks.create_task(self._settle(attempt, admit=admit)) for attempt in attempts]
            self._request_slots.release()
        return [task.result() for task in settling]

    async def _settle(self, attempt: Attempt, *, admit: bool) -> Attempt:
        if attempt.evaluation is None and attempt.source is not None:
            parents, record = attempt.proposal.parents, self._progress.best.fitness
            start = self._store.solution(parents[0].id) if parents else None
            result = await self._evaluator.evaluate(attempt.source, start=start, record=record)
            self._store.add_result(attempt.id, result)
            attempt = replace(attempt, evaluation=result)
        if admit:
            self._state.admit(attempt)
        return attempt

    async def _learn(self, group: Sequence[Attempt]) -> None:
        await self._advisors.on_group_end(group)
        if not self._learner:
            return
        self._learner.observe(group)
        # Once the next update's groups are in, a group keeps its slot until training catches up.
        if self._training.locked() and not self._learner.ready:
            return
        async with self._training:
            while self._learner.ready and (update := await self._learner.update()):
                self._state.publish(update)

    async def _finish_stored_replies(self) -> None:
        """Evaluate what an earlier process stored and did not get to."""
        waiting = [id for (id,) in self._store.query("SELECT id FROM attempts WHERE outcome IS NULL ORDER BY id DESC")]

        async def work() -> None:
            while waiting:
                (attempt,) = self._store.attempts(f"id = {waiting.pop()}")
                program = (await self._settle(attempt, admit=True)).program(self._store.direction)
                if program and self._learner:
                    self._learner.recall(program)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._plan.workers):
                tasks.create_task(work())


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
