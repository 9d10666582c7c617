"""The search itself: propose, generate, evaluate, admit, learn."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from skerry.evolve.errors import PromptTooLong
from skerry.evolve.search.combiner import Combiner
from skerry.evolve.search.method_runner import MethodRunner
from skerry.evolve.search.pipeline import OpenGroup, Pipeline
from skerry.evolve.search.proposer import Proposer, Turn
from skerry.evolve.search.scheduling import Scheduler
from skerry.evolve.search.steering import Steering
from skerry.evolve.search.training import Training
from skerry.evolve.system.tasks import for_each
from skerry.evolve.types import Attempt, Child, Proposal


class Coordinator:
    """Runs the search. It knows its operators, population, methods and learner only by their protocols."""

    def __init__(
        self,
        pipeline: Pipeline,
        proposer: Proposer,
        scheduler: Scheduler,
        methods: MethodRunner,
        workers: int,
        training: Training | None = None,
        combiner: Combiner | None = None,
    ) -> None:
        self.pipeline, self.state, self.proposer, self.combiner = pipeline, pipeline.state, proposer, combiner
        self.steering = Steering(pipeline, self._finish_alone)
        self._scheduler, self._methods, self._workers, self._training = scheduler, methods, workers, training
        self._unspent = 0

    async def run(self, until: int = sys.maxsize) -> str:
        """Search until the run has so many samples or a stop rule holds, and name that rule."""
        self._unspent = min(until, self.state.progress.budget) - self.state.progress.samples
        await self.start()
        async with self._task_group() as tasks:
            tasks.create_task(self.steering.watch_inbox(ended := asyncio.Event()))
            await self._scheduler.run(self, tasks)
            ended.set()
        return self.pipeline.stop_reason or "samples"

    # The scheduler takes each group through the next three steps.

    def propose(self) -> Turn | None:
        if self._unspent > 0 and not self.pipeline.stop_reason:
            with self.pipeline.stopping_on_error():
                turn = self.proposer.propose(self._unspent)
                self._unspent -= turn.proposal.size
                return turn
        return None

    async def generate(self, turn: Turn, tasks: asyncio.TaskGroup, *, admit: bool) -> OpenGroup:
        """With `admit`, each child joins the population as it is scored. Without, `conclude` admits them in order."""
        group = OpenGroup(turn.proposal, self.pipeline, tasks, admit=admit)
        if self._training:
            self._training.on_group_open(turn.proposal)
        # A model that refuses a prompt for its length asks for shorter ones from then on.
        with self.pipeline.stopping_on_error(), suppress(PromptTooLong):
            await turn.operator.generate(turn.proposal, group)
        self._unspent += group.unused
        self.proposer.give_back(turn.operator, group.unused)
        return group

    async def conclude(self, group: OpenGroup) -> None:
        attempts = await group.finished()
        if self._training:
            self._training.on_group_closed(group.proposal)
        if not group.admits_at_once:
            for attempt in attempts:
                await self.pipeline.admit(attempt)
        if attempts:
            await self._after_group(attempts)

    async def start(self) -> None:
        """Start the clock, and take up what an earlier process left waiting and what has come since."""
        self.state.store.start_clock()
        self.state.observer.show(self.state.progress)
        async with self._task_group():
            await for_each(self._take_up, self.state.store.pending(), self._workers)
        await self.steering.read_inbox()

    async def take(self, proposal: Proposal, child: Child) -> Attempt:
        """Store, score and admit a child that was made outside the loop, as a group of its own."""
        async with self._task_group():
            return await self._finish_alone(*await self.pipeline.receive(proposal, [child]))

    def on_rejection(self) -> None:
        """Take what the user has rejected out of the population, the methods and the learner."""
        self.state.rebuild(by_id=self._scheduler.is_reproducible)
        self._methods.on_rejection()
        if self._training:
            self._training.on_rejection()

    async def _after_group(self, group: Sequence[Attempt]) -> None:
        with self.pipeline.stopping_on_error():
            if self.combiner and not self.pipeline.stop_reason:
                await self.combiner.combine()
            adopted = await self._methods.on_group_end(group)
            if self._training:
                await self._training.learn_from(group, *([attempt] for attempt in adopted))

    async def _take_up(self, id: int) -> None:
        if self.state.progress.stopped != "error":
            attempt = await self.pipeline.evaluate_and_store(self.state.store.attempt(id), admit=True)
            if self._training and (program := attempt.program(self.state.store.direction)):
                self._training.recall(program)

    async def _finish_alone(self, attempt: Attempt) -> Attempt:
        attempt = await self.pipeline.evaluate_and_store(attempt, admit=True)
        if attempt.evaluation:
            await self._after_group([attempt])
        return attempt

    @asynccontextmanager
    async def _task_group(self) -> AsyncIterator[asyncio.TaskGroup]:
        """A task group that raises the first failure as it was, and not inside an exception group."""
        failure: BaseException | None = None
        try:
            async with asyncio.TaskGroup() as tasks:
                yield tasks
        except ExceptionGroup as failures:
            failure = failures.exceptions[0]
        self.pipeline.raise_failure()
        if failure:
            raise failure
