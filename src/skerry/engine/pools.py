"""Choosing where a run's programs are scored, and keeping back any score of a problem that has changed."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from skerry.engine.identity import Identity, remedy
from skerry.engine.job import Job
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.registry import kind_of
from skerry.evaluators.requests import Evaluate, WorkerRequest
from skerry.evolve.config.defaults import MAX_WORKERS
from skerry.evolve.errors import InputError, SkerryError, listed
from skerry.evolve.system import extras
from skerry.evolve.types import Evaluation, Owner


class WatchedPool(Pool):
    """A pool that returns a result only if the problem's data is as it was. Otherwise it raises SkerryError.

    Attributes:
        is_learning: A file that changes during an evaluation is taken for the evaluator's output. This ends with
            the run's first score, which is usually the seed's.
        on_news: This is called when there is more to store about the data.
    """

    def __init__(self, pool: Pool, identity: Identity) -> None:
        self._pool, self.identity = pool, identity
        self.is_learning = True
        self.on_news: Callable[[], None] = lambda: None
        self._gate, self._idle = asyncio.Lock(), asyncio.Event()
        self._running = 0
        self._changed: list[str] = []

    async def __aenter__(self) -> Self:
        self.identity.data.survey()
        pool = await self._pool.__aenter__()
        self.size, self.protections, self.functions = pool.size, pool.protections, pool.functions
        self._slots = asyncio.Semaphore(pool.size)
        self.identity.data.ignore_changes()  # An evaluator may build its tools as it loads.
        if "llm" in pool.functions:
            self.identity.add_judge()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.__aexit__(None, None, None)

    def record(self) -> dict[str, Any]:
        """What a run stores about its problem."""
        return self.identity.record() | {"is_learning": self.is_learning}

    async def run(self, request: WorkerRequest) -> Evaluation:
        async with self._slots:
            if self._changed or (self.is_learning and not self._running):
                await self._check()
            result = await self._run(request)
            # Data that is away for a moment breaks the evaluator. That gives no score, and is tried again.
            if result.owner is Owner.EVALUATOR and isinstance(request, Evaluate):
                return self._with_cause(result)
            await self._check()
        return result

    async def _run(self, request: WorkerRequest) -> Evaluation:
        async with self._gate:
            self._running += 1
            self._idle.clear()
        data, was_learning, self._pool.judge = self.identity.data, self.is_learning, self.judge
        try:
            result = await self._pool.run(request)
            self.is_learning &= result.score is None
            return result
        finally:
            self._running -= 1
            if not self._running:
                self._idle.set()
            self.protections, edition = self._pool.protections, data.edition
            data.note(self._pool.take_file_uses())
            if was_learning:
                data.ignore_changes()
            if data.edition != edition or self.is_learning != was_learning:
                self.on_news()

    def _with_cause(self, failure: Evaluation) -> Evaluation:
        if not (changed := self.identity.data.changes()):
            return failure
        cause = f"The problem changed while the run went on: {listed(changed)}.\n{remedy(changed)}"
        return replace(failure, feedback=f"{failure.feedback}\n{cause}")

    async def _check(self) -> None:
        async with self._gate:
            if not self._changed and (suspects := self.identity.data.changes()):
                # Another evaluation may have written them, which is known only when it ends.
                if self._running:
                    await self._idle.wait()
                self._changed = list(filter(self.identity.data.counts, suspects))
        if self._changed:
            raise SkerryError(
                f"The problem changed while the run went on: {listed(self._changed)}. No score of the changed problem "
                f"was stored, and no reply is lost.\n{remedy(self._changed)}"
            )


def pool_for(job: Job) -> WatchedPool:
    """The workers that score a job's programs. They start when the pool is entered."""
    return WatchedPool(_workers_for(job), Identity(job.problem, job.settings, job.folder))


def _workers_for(job: Job) -> Pool:
    problem, settings = job.problem, job.settings
    if settings.ray.address:
        if Feature.RAY not in kind_of(problem).supports:
            raise InputError("A repository cannot be evaluated on Ray. Unset ray.address.")
        extras.require("ray", "ray.address")
        from skerry.evaluators.pools.ray import RayPool

        return RayPool(problem, settings)
    return LocalPool(problem, settings, size=settings.workers or min(usable_cores(), MAX_WORKERS), hidden=[job.folder])
