"""The coordinator: propose, generate, evaluate, admit, learn."""

import asyncio
import math
import sys
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.code.replies import apply_source
from skerry.evolve.errors import PromptTooLong
from skerry.evolve.protocols import Learner, Model, Operator
from skerry.evolve.search.advisor_runner import AdvisorRunner
from skerry.evolve.search.combiner import Combiner
from skerry.evolve.search.pipeline import OpenGroup, Pipeline
from skerry.evolve.search.proposer import Proposer
from skerry.evolve.store import inbox
from skerry.evolve.types import Attempt, Child, Proposal

ADDED = "added"
_INBOX_SECONDS = 0.5
_MIN_AHEAD = 4


@dataclass(frozen=True)
class ConcurrencyLimits:
    """How much happens at once: groups being made, evaluations, and the attempts of the smallest usual group."""

    concurrency: int
    workers: int
    group_size: int = 1
    until: int = sys.maxsize  # the run's samples at which to stop, if its budget lasts that long
    is_patient: bool = False  # Samples are few, so a prompt waits for the results that are on their way.
    max_staleness: int = 0  # A reply is trained on only within this many versions of the one that drew it.

    @property
    def open_groups(self) -> int:
        """Enough groups to keep every request slot and worker busy, and no more, since waiting groups grow stale."""
        evaluating = math.ceil(self.workers / self.group_size)
        groups = evaluating if self.concurrency == 1 else self.concurrency + 2 * evaluating
        # Programs are timed one at a time, so more workers must not draw every prompt from the seed.
        return min(groups, max(self.concurrency, _MIN_AHEAD)) if self.is_patient else groups


class Coordinator:
    """Runs the search. It knows its operators, its population and its learner only by their protocols."""

    def __init__(
        self,
        plan: ConcurrencyLimits,
        pipeline: Pipeline,
        proposer: Proposer,
        advisors: Sequence[Advisor] = (),
        main_model: Model | None = None,
        learner: Learner | None = None,
        combiner: Combiner | None = None,
    ) -> None:
        self._plan, self._pipeline, self.proposer, self._learner = plan, pipeline, proposer, learner
        self.state, self._combiner = pipeline.state, combiner
        self._request_slots = asyncio.Semaphore(plan.concurrency)
        self._training, self._main_model = asyncio.Lock(), main_model
        self._open_since: dict[int, int] = {}  # This is the policy's version when each of its open groups began.
        self._advisors = AdvisorRunner(advisors, pipeline, main_model, self._request_slots)
        self._unspent = min(plan.until, self.state.progress.budget) - self.state.progress.samples

    async def run(self) -> str:
        """Search until a stop rule holds, and name that rule."""
        await self.start()
        async with self._task_group() as tasks:
            ended = asyncio.Event()
            tasks.create_task(self._watch_inbox(ended))
            await (self._in_order(tasks) if self._plan.concurrency == 1 else self._as_they_come(tasks))
            ended.set()
        return self._pipeline.stop_reason or "samples"

    async def start(self) -> None:
        """Start the clock, and take up what an earlier process left waiting and what has come since."""
        store = self.state.store
        store.start_clock()
        self.state.observer.show(self.state.progress)
        waiting = deque(store.pending())

        async def work() -> None:
            while waiting and self.state.progress.stopped != "error":
                attempt = await self._pipeline.evaluate_and_store(store.attempt(waiting.popleft()), admit=True)
                if self._learner and (program := attempt.program(store.direction)):
                    self._learner.recall(program)

        async with self._task_group() as tasks:
            for _ in range(self._plan.workers):
                tasks.create_task(work())
        await self.read_inbox()

    async def take(self, proposal: Proposal, child: Child) -> Attempt:
        """Settle a child that was made outside the loop, as a group of its own."""
        async with self._task_group():
            return await self._settle_alone(*await self._pipeline.receive(proposal, [child]))

    def added(self, source: str) -> tuple[Proposal, Child]:
        """A program of the user's own as a child of the seed, whose frozen text it must keep. It is not a sample."""
        store, number = self.state.store, self.state.next_proposal()
        parents, frame = ((seed,), seed.source) if (seed := store.seed()) else ((), "")
        proposal = Proposal(ADDED, number % self.state.islands, parents, sampled=False, number=number)
        return proposal, Child(partial(apply_source, frame, source, main=store.record.problem.filename))

    async def read_inbox(self) -> None:
        """Take the hints and the programs that other processes have left for the run."""
        received = []
        for message in inbox.messages(self.state.store.folder, "hint", "program"):
            if message.kind == "hint":
                self.state.add_hint(message.text)
            else:
                proposal, child = self.added(message.text)
                received += await self._pipeline.receive(proposal, [child])
            message.path.unlink(missing_ok=True)
        for attempt in received:
            if (attempt := await self._settle_alone(attempt)).outcome:
                result = attempt.feedback if attempt.score is None else f"it scores {attempt.score:.10g}"
                self.state.observer.say(f"The added program is attempt {attempt.id} ({attempt.outcome}): {result}")

    def forget_withdrawn(self) -> None:
        """Take what the user has rejected out of the population, the advisors and the learner."""
        self.state.rebuild(by_id=self._plan.concurrency == 1)
        self._advisors.forget_withdrawn()
        if self._learner:
            self._learner.withdraw(self.state.rejections.withdrawn)

    async def _watch_inbox(self, ended: asyncio.Event) -> None:
        while not ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), _INBOX_SECONDS)
            await self.read_inbox()

    async def _settle_alone(self, attempt: Attempt) -> Attempt:
        attempt = await self._pipeline.evaluate_and_store(attempt, admit=True)
        await self._learn([attempt] if attempt.evaluation else [])
        return attempt

    async def _as_they_come(self, tasks: asyncio.TaskGroup) -> None:
        group_slots, running = asyncio.Semaphore(self._plan.open_groups), set[asyncio.Task[None]]()
        judged, being_judged = asyncio.Event(), set[int]()

        async def explore(operator: Operator, proposal: Proposal) -> None:
            group = await self._generate(operator, proposal, tasks, admit=True)
            being_judged.add(proposal.number)
            self._request_slots.release()
            await self._learn(await self._closed(proposal, group))
            being_judged.remove(proposal.number)
            judged.set()
            group_slots.release()

        while True:
            await group_slots.acquire()
            await self._request_slots.acquire()
            while self._plan.is_patient and being_judged:
                judged.clear()
                await judged.wait()
            if turn := self._next_turn():
                running.add(task := tasks.create_task(explore(*turn)))
                task.add_done_callback(running.discard)
                continue
            self._request_slots.release()
            group_slots.release()
            if not running:
                return
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)  # a group may give samples back

    async def _in_order(self, tasks: asyncio.TaskGroup) -> None:
        """Groups are made one at a time and admitted in order, so that timing cannot change the run."""
        groups: deque[tuple[Proposal, OpenGroup]] = deque()
        while True:
            while len(groups) < self._plan.open_groups and (turn := self._next_turn()):
                groups.append((turn[1], await self._generate(*turn, tasks, admit=False)))
            if not groups:
                return
            attempts = await self._closed(*groups.popleft())
            for attempt in attempts:
                await self._pipeline.admit(attempt)
            await self._learn(attempts)

    def _next_turn(self) -> tuple[Operator, Proposal] | None:
        """An operator and its proposal, whose samples are then spoken for. None when there is nothing to ask for."""
        if self._unspent > 0 and not self._pipeline.stop_reason:
            with self._pipeline.stopping_on_error():
                operator, proposal = self.proposer.propose(self._unspent)
                self._unspent -= proposal.size
                return operator, proposal
        return None

    async def _generate(
        self, operator: Operator, proposal: Proposal, tasks: asyncio.TaskGroup, *, admit: bool
    ) -> OpenGroup:
        group = OpenGroup(proposal, self._pipeline, tasks, admit=admit)
        if self._main_model and proposal.model == self._main_model.name:
            self._open_since[proposal.number] = self.state.progress.policy_version
        # A model that refuses a prompt for its length asks for shorter ones from then on.
        with self._pipeline.stopping_on_error(), suppress(PromptTooLong):
            await operator.generate(proposal, group)
        self._unspent += group.unused
        self.proposer.give_back(operator, group.unused)
        return group

    async def _closed(self, proposal: Proposal, group: OpenGroup) -> list[Attempt]:
        attempts = await group.finished()
        self._open_since.pop(proposal.number, None)
        return attempts

    def _may_update(self) -> bool:
        """An update waits for an open group that it would leave too stale to train on."""
        newest = self.state.progress.policy_version
        age = newest - min(self._open_since.values(), default=newest)
        return bool(self._learner and self._learner.ready) and age < max(1, self._plan.max_staleness)

    async def _learn(self, group: Sequence[Attempt]) -> None:
        with self._pipeline.stopping_on_error():
            if self._combiner and group and not self._pipeline.stop_reason:
                await self._combiner.combine()
            adopted = await self._advisors.on_group_end(group) if group else []
            if not self._learner or not group:
                return
            for attempts in (group, *([attempt] for attempt in adopted)):
                self._learner.observe(list(map(self.state.rejections.applied_to, attempts)))
            # Once the next update's groups are in, a group keeps its slot until training catches up.
            if self._training.locked() and not self._learner.ready:
                return
            async with self._training:
                while self._may_update() and (update := await self._learner.update()):
                    self.state.publish(update)

    @asynccontextmanager
    async def _task_group(self) -> AsyncIterator[asyncio.TaskGroup]:
        """A task group that raises the first failure as it was, and not inside an exception group."""
        failure: BaseException | None = None
        try:
            async with asyncio.TaskGroup() as tasks:
                yield tasks
        except ExceptionGroup as failures:
            failure = failures.exceptions[0]
        self._pipeline.raise_failure()
        if failure:
            raise failure
