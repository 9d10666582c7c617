"""The path of a child from its operator on: store, evaluate, store, admit, tell the callbacks."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from skerry.evolve.config.settings import StopRules
from skerry.evolve.errors import BudgetSpent, Stop
from skerry.evolve.masking import masked_child, masked_result
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.state import State
from skerry.evolve.search.streaks import Streaks
from skerry.evolve.system.calls import call_on_loop
from skerry.evolve.system.secrets import masked
from skerry.evolve.types import Attempt, Child, Evaluation, Outcome, Parsed, Program, Proposal


class Pipeline:
    """Takes attempts to their outcome, and knows whether the run should go on."""

    def __init__(
        self,
        state: State,
        parsers: Parsers,
        evaluator: RetryingEvaluator,
        rules: StopRules,
        callbacks: Sequence[Callable[[Attempt], Any]] = (),
    ) -> None:
        self.state, self._parsers, self._evaluator, self._rules, self._callbacks = (
            state,
            parsers,
            evaluator,
            rules,
            callbacks,
        )
        self._failure: Exception | None = None
        self._streaks = Streaks(rules.no_program)

    @property
    def stop_reason(self) -> str | None:
        """Why no more samples should be asked for, apart from their number."""
        store = self.state.store
        return self.state.progress.stop_reason(self._rules, store.direction, store.elapsed)

    async def is_known(self, source: str) -> bool:
        """Whether this source would be a duplicate."""
        return self.state.deduplicator.is_known(await self._parse(Child(masked(source))))

    async def receive(
        self, proposal: Proposal, children: Sequence[Child], result: Evaluation | None = None
    ) -> list[Attempt]:
        """Parse children, and store them as attempts. `result` is for one that is scored already."""
        parsed = [(child.completion, await self._parse(child)) for child in map(masked_child, children)]
        attempts = self.state.receive(proposal, parsed, result and masked_result(result))
        with self.stopping_on_error():
            self._streaks.note(attempts)
        return attempts

    async def evaluate(self, source: str, parents: Sequence[Program]) -> Evaluation:
        """Score a source, starting from its first parent's solution."""
        start = self.state.store.solution(parents[0].id) if parents else None
        best = self.state.best
        record = best.fitness if best else -math.inf
        return masked_result(await self._evaluator.evaluate(masked(source), start=start, record=record))

    async def evaluate_and_store(self, attempt: Attempt, *, admit: bool) -> Attempt:
        """The attempt with its evaluation, which is stored. If none can be had, the run stops and the attempt waits."""
        attempt = self.state.rejections.applied_to(attempt)
        if attempt.evaluation is None and attempt.source is not None:
            with self.stopping_on_error():
                result = _unless_neutral(await self.evaluate(attempt.source, attempt.parents), attempt.proposal)
                self.state.store.add_result(attempt.id, result)
                attempt = self.state.rejections.applied_to(replace(attempt, evaluation=result))
        if admit and attempt.evaluation:
            await self.admit(attempt)
        return attempt

    async def admit(self, attempt: Attempt) -> None:
        """Let a finished attempt take effect, and show it to the callbacks."""
        self.state.admit(attempt := self.state.rejections.applied_to(attempt))
        if self._failure:
            return
        for callback in self._callbacks:
            with self.stopping_on_error():
                await call_on_loop(callback, attempt)

    @contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """An exception in the block stops the run, but only after the requests in flight, which are paid for."""
        progress = self.state.progress
        try:
            yield
        except BudgetSpent as spent:
            progress.stopped = progress.stopped or "cost"
            self.state.say_once("cost", "\n".join([str(spent), *self._streaks.complaints()]))
        except Stop:
            progress.stopped = self.stop_reason or "requested"
        except Exception as error:
            progress.stopped, self._failure = "error", self._failure or error

    def raise_failure(self) -> None:
        """Raise the exception that stopped the run, if one did, with its own traceback."""
        if failure := self._failure:
            self._failure = None
            raise failure

    async def _parse(self, child: Child) -> Parsed:
        """An edit can join the halves of a secret, and then the masked program is the one that is scored."""
        parsed = await self._parsers.parse(child)
        if parsed.source and (source := masked(parsed.source)) != parsed.source:
            return await self._parsers.parse(Child(source))
        return parsed


class OpenGroup:
    """The attempts of one proposal, from the first child that is handed in until the last has its outcome."""

    def __init__(self, proposal: Proposal, pipeline: Pipeline, tasks: asyncio.TaskGroup, *, admit: bool) -> None:
        self.proposal, self._pipeline, self._tasks, self.admits_at_once = proposal, pipeline, tasks, admit
        self._rejections = pipeline.state.rejections
        self._evaluations: list[asyncio.Task[Attempt]] = []

    @property
    def unused(self) -> int:
        """How many of the proposal's samples have no child."""
        return self.proposal.size - len(self._evaluations)

    @property
    def remaining(self) -> int:
        is_over = self._pipeline.stop_reason or self._rejections.has_withdrawn_parent(self.proposal.parents)
        return 0 if self._evaluations and is_over else self.unused

    async def is_known(self, source: str) -> bool:
        return await self._pipeline.is_known(source)

    def revise(self, proposal: Proposal) -> None:
        self.proposal = proposal

    async def submit(self, children: Sequence[Child]) -> None:
        for attempt in await self._pipeline.receive(self.proposal, children):
            self._evaluations.append(
                self._tasks.create_task(self._pipeline.evaluate_and_store(attempt, admit=self.admits_at_once))
            )

    async def score(self, source: str) -> Attempt:
        await self.submit([Child(source)])
        return await self._evaluations[-1]

    async def finished(self) -> list[Attempt]:
        """Its attempts, when each has an outcome. One that waits for a resume is left out."""
        attempts = [await task for task in self._evaluations]
        return [self._rejections.applied_to(attempt) for attempt in attempts if attempt.evaluation]


def _unless_neutral(result: Evaluation, proposal: Proposal) -> Evaluation:
    """A blind edit that changes no behaviour may have broken code that is never run, so no child may inherit it."""
    if proposal.keeps_neutral or result.score is None or result.signature != proposal.parents[0].signature:
        return result
    return Evaluation(Outcome.DUPLICATE, feedback="it behaves as its parent does", seconds=result.seconds)
