"""Workers on this machine, started when they are needed and replaced when they hang or die."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from skerry.evaluators.kinds import WorkerSetup
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.worker_process import WorkerProcess
from skerry.evaluators.registry import kind_of
from skerry.evaluators.reply import Reply, evaluator_failure, machine_failure
from skerry.evaluators.requests import Draw, Verify, WorkerRequest
from skerry.evaluators.sandbox.isolation import NotIsolated
from skerry.evaluators.worker.file_log import Use
from skerry.evaluators.worker.llm import JudgeFailure
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import allow_open_files
from skerry.evolve.types import Evaluation

# A long evaluation on a troubled machine can be interrupted three times by chance. A run gives up after six.
MAX_INTERRUPTIONS = 4
_START_SECONDS = 300


def usable_cores() -> int:
    """Count the CPU cores that this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalPool(Pool):
    """A pool of up to `size` worker processes on this machine.

    Entering it with `async with` loads the evaluator and finds out which of the sandbox's protections are active.
    Candidates cannot read the problem's folder or the paths in `hidden`. With `quiet`, what the evaluator prints is
    discarded.

    A worker whose probe finds a danger open runs no program, unless the settings or `waived` accept that danger. The
    pool raises NotIsolated as it is entered, or without `refuses_early` when it is first given a program.

    An interrupted evaluation is reported as the machine's failure, but only MAX_INTERRUPTIONS times in a row for one
    request. After that its result stands, because the program may be the cause.
    """

    dangers: list[str]  # The latest worker's probe found these open.

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        *,
        size: int = 1,
        hidden: Sequence[Path] = (),
        quiet: bool = True,
        waived: Collection[str] = (),
        refuses_early: bool = True,
    ) -> None:
        self._problem, self._settings, self._hidden, self._quiet = problem, settings, hidden, quiet
        self._waived, self._refuses_early = waived, refuses_early
        self._stack = ExitStack()
        self._slots = asyncio.Semaphore(size)
        self._idle: list[WorkerProcess] = []
        self._live: set[WorkerProcess] = set()
        self._killed: list[WorkerProcess] = []
        self._files: set[str] = set()
        self._interruptions: Counter[int] = Counter()
        self.size = size

    @cached_property
    def _setup(self) -> WorkerSetup:
        return self._stack.enter_context(kind_of(self._problem).prepare(self._settings))

    async def __aenter__(self) -> Self:
        allow_open_files()
        try:
            self._idle.append(worker := await self._start_worker())
            if self._refuses_early:
                self._require_isolation(worker)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for worker in list(self._live):
            self._kill(worker)
        for worker in self._killed:
            worker.join(5)
        self._stack.close()

    def take_file_uses(self) -> list[tuple[Use, Path]]:
        uses, workspace = [(Use(file[0]), Path(file[1:])) for file in self._files], self._setup.workspace
        self._files.clear()
        return [
            (use, path) for use, path in uses if not (workspace and any(map(path.is_relative_to, workspace.temporary)))
        ]

    async def run(self, request: WorkerRequest) -> Evaluation:
        async with self._slots:
            began = time.perf_counter()
            try:
                reply = await self._serve(request)
            except JudgeFailure as failure:
                raise failure.args[0] from None
        result, key = reply.result, hash(request)
        if reply.interruption:
            self._interruptions[key] += 1
            if self._interruptions[key] <= MAX_INTERRUPTIONS:
                result = machine_failure(reply.interruption)
        else:
            del self._interruptions[key]
        return result if result.seconds else replace(result, seconds=time.perf_counter() - began)

    async def _serve(self, request: WorkerRequest) -> Reply:
        while self._idle:
            if (worker := self._idle.pop()).alive:
                with suppress(ConnectionError):  # It died while it was idle.
                    return await self._run_in(worker, request)
            self._kill(worker)
        try:
            return await self._run_in(await self._start_worker(), request)
        except NotIsolated:
            raise
        except InputError as error:
            return Reply(evaluator_failure(str(error)))
        except (SkerryError, ConnectionError) as error:
            return Reply(machine_failure(str(error)))

    async def _run_in(self, worker: WorkerProcess, request: WorkerRequest) -> Reply:
        try:
            if not isinstance(request, Verify | Draw):
                self._require_isolation(worker)
            reply = await worker.run(request, self.judge)
        except BaseException:
            self._kill(worker)
            raise
        self._files.update(file for file in reply.files if not (worker.workspace and worker.workspace in file))
        if reply.retire:
            self._kill(worker)
        else:
            self._idle.append(worker)
        return reply

    async def _start_worker(self) -> WorkerProcess:
        """Start a worker. A failure raises InputError if it is the evaluator's, and otherwise SkerryError."""
        try:
            worker = WorkerProcess(self._problem, self._setup, self._hidden, self._quiet)
        except OSError as error:
            raise SkerryError(f"Cannot start a worker: {error}.") from None
        self._live.add(worker)
        try:
            await self._load(worker)
        except BaseException:
            self._kill(worker)
            raise
        return worker

    async def _load(self, worker: WorkerProcess) -> None:
        workspace = self._setup.workspace
        runner = partial(workspace.runner, Path(worker.workspace)) if workspace else None
        try:
            handshake = await worker.ask((self._setup.spec, runner), _START_SECONDS)
        except TimeoutError:
            raise InputError(f"The evaluator took more than {_START_SECONDS} seconds to load.") from None
        except (EOFError, ConnectionError) as error:
            worker.kill()
            if worker.killed_from_outside or isinstance(error, ConnectionError):
                raise SkerryError("A worker was killed or crashed as it started. Try `skerry doctor`.") from None
            raise InputError("The evaluator crashed while loading.") from None
        if isinstance(handshake, SkerryError):
            raise handshake
        worker.isolation, self.functions = handshake
        self.protections, self.dangers = worker.isolation

    def _require_isolation(self, worker: WorkerProcess) -> None:
        worker.isolation.require(self._settings.sandbox, self._waived)

    def _kill(self, worker: WorkerProcess) -> None:
        if worker in self._live:
            worker.kill()
            self._live.remove(worker)
            self._killed = [other for other in (*self._killed, worker) if not other.join(0)]
