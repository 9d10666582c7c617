"""The coordinator: select, sample, store, evaluate, admit, learn."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skerry.evolve.errors import BudgetSpent, PromptTooLong
from skerry.evolve.intake import Intake
from skerry.evolve.operators import Proposer
from skerry.evolve.progress import Observer, Progress
from skerry.evolve.protocols import Evaluator, Learner, Model, Population
from skerry.evolve.settings import Stop
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Attempt, Outcome, Program, Proposal, Usage


@dataclass(frozen=True)
class Plan:
    samples: int
    group_size: int  # the smallest, if the models differ
    concurrency: int
    workers: int
    stop: Stop
    filename: str
    usage: Mapping[str, Usage]

    @property
    def reproducible(self) -> bool:
        """With one request at a time, groups are admitted in order, so timing cannot change the run."""
        return self.concurrency == 1

    @property
    def open_groups(self) -> int:
        """Enough to keep every request slot and worker busy, and no more: waiting groups grow stale."""
        evaluating = math.ceil(self.workers / self.group_size)
        return evaluating if self.reproducible else self.concurrency + 2 * evaluating


class Search:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        population: Population,
        proposer: Proposer,
        models: Sequence[Model],
        evaluator: Evaluator,
        learner: Learner | None,
        observer: Observer,
    ) -> None:
        self._plan, self._store, self._observer = plan, store, observer
        self._population, self._proposer = population, proposer
        self._models = {model.name: model for model in models}
        self._evaluator, self._learner = evaluator, learner
        self._request_slots = asyncio.Semaphore(plan.concurrency)
        self._group_slots = asyncio.Semaphore(plan.open_groups)
        self._training = asyncio.Lock()
        self._reported_evaluator_error = False

        for program in store.programs(by_id=plan.reproducible):
            population.admit(program)
            if learner:
                learner.recall(program)
        known = dict(store.query("SELECT fingerprint, id FROM attempts WHERE fingerprint IS NOT NULL"))
        self._intake = Intake(plan.filename, store.value("SELECT max(id) FROM attempts"), known)
        self._proposals: int = store.value("SELECT max(number) FROM proposals") or 0
        self._requested = store.samples()
        self._progress = Progress(
            plan.samples,
            store.best(1)[0],
            self._requested,
            Counter(store.outcomes()),
            store.policy_version(),
            plan.usage,
        )

    async def run(self) -> str:
        """Search until a stop rule holds, and name that rule."""
        self._store.start_clock()
        self._observer.show(self._progress)
        try:
            await self._finish_stored_replies()
            async with asyncio.TaskGroup() as tasks:
                await (self._in_order(tasks) if self._plan.reproducible else self._as_they_come(tasks))
        except ExceptionGroup as failures:
            raise _first(failures) from None
        return self._stop_reason() or "samples"

    async def _as_they_come(self, tasks: asyncio.TaskGroup) -> None:
        async def explore(proposal: Proposal, count: int) -> None:
            await self._learn(await self._sample_group(proposal, count, admit=True))
            self._group_slots.release()

        while True:
            await self._group_slots.acquire()
            await self._request_slots.acquire()
            if not (request := self._next_request()):
                return
            tasks.create_task(explore(*request))

    async def _in_order(self, tasks: asyncio.TaskGroup) -> None:
        groups: deque[asyncio.Task[list[Attempt]]] = deque()
        while True:
            while len(groups) < self._plan.open_groups and (request := self._next_request()):
                await self._request_slots.acquire()
                groups.append(tasks.create_task(self._sample_group(*request, admit=False)))
            if not groups:
                return
            group = await groups.popleft()
            for attempt in group:
                self._admit(attempt)
            await self._learn(group)

    def _next_request(self) -> tuple[Proposal, int] | None:
        """A proposal and the size of its group, or None when the run is over."""
        if self._requested >= self._plan.samples or self._stop_reason():
            return None
        proposal = self._propose()
        count = min(self._models[proposal.model].group_size, self._plan.samples - self._requested)
        self._requested += count
        return proposal, count

    def _stop_reason(self) -> str | None:
        return self._progress.stop_reason(self._plan.stop, self._store.direction, self._store.elapsed)

    def _propose(self) -> Proposal:
        self._proposals += 1
        return self._proposer.propose(self._proposals)

    async def _sample_group(self, proposal: Proposal, count: int, *, admit: bool) -> list[Attempt]:
        """Fill a group, in a request slot that the caller acquired, and evaluate it."""
        settling: list[asyncio.Task[Attempt]] = []
        async with asyncio.TaskGroup() as tasks:
            while missing := count - len(settling):
                try:
                    completions = await self._models[proposal.model].policy.sample(proposal, missing)
                except PromptTooLong:
                    proposal = self._propose()
                    continue
                except BudgetSpent:
                    self._progress.budget_spent = True
                    break
                attempts = [self._intake.receive(proposal, completion) for completion in completions]
                self._store.add_replies(attempts)
                self._progress.samples += len(attempts)
                settling += [tasks.create_task(self._settle(attempt, admit=admit)) for attempt in attempts]
            self._request_slots.release()
        return [task.result() for task in settling]

    async def _settle(self, attempt: Attempt, *, admit: bool) -> Attempt:
        if attempt.evaluation is None and attempt.source is not None:
            parents = attempt.proposal.parents
            start = self._store.solution(parents[0].id) if parents else None
            result = await self._evaluator.evaluate(
                attempt.source, start=start, record=self._progress.best.fitness
            )
            self._store.add_result(attempt.id, result)
            attempt = replace(attempt, evaluation=result)
        if admit:
            self._admit(attempt)
        return attempt

    def _admit(self, attempt: Attempt) -> None:
        assert attempt.evaluation
        self._progress.outcomes[attempt.evaluation.outcome] += 1
        if program := attempt.program(self._store.direction):
            if moves := self._population.admit(program):
                self._store.add_moves(attempt.id, moves)
            self._progress.best = max(self._progress.best, program, key=_rank)
        elif attempt.evaluation.outcome is Outcome.EVALUATOR_ERROR and not self._reported_evaluator_error:
            self._reported_evaluator_error = True
            self._observer.say(
                f"The evaluator failed on attempt {attempt.id}:\n{attempt.evaluation.feedback}"
            )
        self._observer.show(self._progress)

    async def _learn(self, group: Sequence[Attempt]) -> None:
        if not self._learner:
            return
        self._learner.observe(group)
        if self._training.locked():
            return
        async with self._training:
            while self._learner.ready and (update := await self._learner.update()):
                self._store.add_update(update, self._progress.samples)
                self._progress.policy_version = update.version
                if update.note:
                    self._observer.say(update.note)
                self._observer.show(self._progress)

    async def _finish_stored_replies(self) -> None:
        """Evaluate what an earlier process stored and did not get to."""
        waiting = [
            id
            for (id,) in self._store.query("SELECT id FROM attempts WHERE outcome IS NULL ORDER BY id DESC")
        ]

        async def work() -> None:
            while waiting:
                (attempt,) = self._store.attempts(f"id = {waiting.pop()}")
                program = (await self._settle(attempt, admit=True)).program(self._store.direction)
                if program and self._learner:
                    self._learner.recall(program)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._plan.workers):
                tasks.create_task(work())


def _rank(program: Program) -> tuple[float, int]:
    return program.fitness, -program.id


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
