"""Workers on this machine, started when they are needed and replaced when they hang or die."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.native.kind import worker_spec
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.worker_process import WorkerProcess
from skerry.evaluators.reply import Reply, evaluator_failure, machine_failure
from skerry.evaluators.repository.listing import snapshot_of
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.runner import Checkout
from skerry.evaluators.worker.llm import JudgeFailure
from skerry.evolve.code.blocks import split_files
from skerry.evolve.code.syntax import imported_modules
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.problem import Problem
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

    An interrupted evaluation is reported as the machine's failure, but only MAX_INTERRUPTIONS times in a row for one
    request. After that its result stands, because the program may be the cause.
    """

    def __init__(
        self, problem: Problem, settings: Settings, *, size: int = 1, hidden: Sequence[Path] = (), quiet: bool = True
    ) -> None:
        self._settings, self._quiet = settings, quiet
        self._spec = worker_spec(problem, settings)
        self._hidden = [*hidden, *filter(None, [problem.folder])]
        if isinstance(problem, ForeignProblem):
            self._hidden += problem.secrets
            readable = (*settings.sandbox.read, problem.folder, *problem.harness.packages)
            self._settings = settings.model_copy(
                update={"sandbox": settings.sandbox.model_copy(update={"read": readable})}
            )
        texts = [text for seed in problem.seeds for text in split_files(seed, problem.filename).values()]
        self._preload = sorted({module for text in texts for module in imported_modules(text)})
        self._problem, self._stack = problem, ExitStack()
        self._checkout: Checkout | None = None
        if isinstance(problem, RepositoryProblem):
            self._hidden.append(problem.table.path)
            self._preload = []  # These would come from outside the working copy.
        self._slots = asyncio.Semaphore(size)
        self._idle: list[WorkerProcess] = []
        self._live: set[WorkerProcess] = set()
        self._killed: list[WorkerProcess] = []
        self._files: set[str] = set()
        self._interruptions: Counter[int] = Counter()
        self.size = size

    async def __aenter__(self) -> Self:
        try:
            if isinstance(problem := self._problem, RepositoryProblem):
                snapshot = self._stack.enter_context(snapshot_of(problem.table.path, problem.listing))
                self._checkout = Checkout(problem.table, problem.edited, snapshot)
            self._idle.append(await self._start_worker())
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

    async def files_read(self) -> list[Path]:
        for worker in list(self._idle):
            with suppress(EOFError, ConnectionError):
                self._files.update(await worker.ask(["files"], _START_SECONDS))
        paths = map(Path, sorted(self._files))
        return [path for path in paths if not (self._checkout and path.is_relative_to(self._checkout.snapshot))]

    async def run(self, *message: Any) -> Evaluation:
        async with self._slots:
            began = time.perf_counter()
            try:
                reply = await self._serve(message)
            except JudgeFailure as failure:
                raise failure.args[0] from None
        result, request = reply.result, hash(message)
        if reply.interruption:
            self._interruptions[request] += 1
            if self._interruptions[request] <= MAX_INTERRUPTIONS:
                result = machine_failure(reply.interruption)
        else:
            del self._interruptions[request]
        return result if result.seconds else replace(result, seconds=time.perf_counter() - began)

    async def _serve(self, message: Sequence[Any]) -> Reply:
        while self._idle:
            if (worker := self._idle.pop()).alive:
                with suppress(ConnectionError):  # It died while it was idle.
                    return await self._run_in(worker, message)
            self._kill(worker)
        try:
            return await self._run_in(await self._start_worker(), message)
        except InputError as error:
            return Reply(evaluator_failure(str(error)))
        except (SkerryError, ConnectionError) as error:
            return Reply(machine_failure(str(error)))

    async def _run_in(self, worker: WorkerProcess, message: Sequence[Any]) -> Reply:
        try:
            reply = await worker.run(message, self.judge)
        except BaseException:
            self._kill(worker)
            raise
        self._files.update(reply.files)
        if reply.retire:
            self._kill(worker)
        else:
            self._idle.append(worker)
        return reply

    async def _start_worker(self) -> WorkerProcess:
        """Start a worker. A failure raises InputError if it is the evaluator's, and otherwise SkerryError."""
        problem = self._problem
        room = problem.disk_bytes if isinstance(problem, RepositoryProblem) else None
        try:
            worker = WorkerProcess(
                problem, self._settings, self._hidden, self._preload, self._quiet, workspace_bytes=room
            )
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
        checkout = self._checkout and self._checkout._replace(folder=Path(worker.workspace))
        try:
            handshake = await worker.ask((self._spec, checkout), _START_SECONDS)
        except TimeoutError:
            raise InputError(f"The evaluator took more than {_START_SECONDS} seconds to load.") from None
        except (EOFError, ConnectionError) as error:
            worker.kill()
            if worker.killed_from_outside or isinstance(error, ConnectionError):
                raise SkerryError("A worker was killed or crashed as it started. Try `skerry doctor`.") from None
            raise InputError("The evaluator crashed while loading.") from None
        if isinstance(handshake, SkerryError):
            raise handshake
        self.protections, self.functions = handshake
        missing = [name for name, active in self.protections.items() if not active]
        if missing and self._settings.sandbox.strict:
            raise SkerryError(f"sandbox.strict is set, and these protections are missing: {', '.join(missing)}.")

    def _kill(self, worker: WorkerProcess) -> None:
        if worker in self._live:
            worker.kill()
            self._live.remove(worker)
            self._killed = [other for other in (*self._killed, worker) if not other.join(0)]
