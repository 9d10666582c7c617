"""Workers on this machine, started when they are needed and replaced when they hang or die."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from skerry.evaluators.base import Pool
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.sandbox.launch import start_fork_server, thread_variables
from skerry.evaluators.worker_spec import worker_spec
from skerry.evolve.code.blocks import split_files
from skerry.evolve.code.syntax import imported_modules
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.problem import Problem
from skerry.evolve.system.link import Link
from skerry.evolve.types import Evaluation, Outcome

_GRACE_SECONDS = 2  # This leaves time for the sandbox's own report of a timeout, which says more than ours.
_START_SECONDS = 300


def usable_cores() -> int:
    """Count the CPU cores that this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    """An evaluator's process and its fork server."""

    def __init__(self, settings: Settings, hidden: Sequence[Path], preload: Sequence[str], quiet: bool) -> None:
        ours, theirs = socket.socketpair()
        control, served = socket.socketpair()
        with theirs, control, served:
            self._server = start_fork_server(served, settings.limits, settings.sandbox, hidden=hidden, preload=preload)
            descriptors = [theirs.fileno(), control.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-B", "-m", "skerry.evaluators.worker", *map(str, descriptors)],
                env={"PYTHONUTF8": "1", **thread_variables(settings.sandbox.threads), **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if quiet else 2,  # Standard output is kept for JSON.
                stderr=subprocess.DEVNULL if quiet else 2,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self.link = Link(ours)

    def kill(self) -> None:
        """Kill the evaluator's process. The fork server then finds its socket closed, and ends its candidate."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.link.close()

    @property
    def gone(self) -> bool:
        return self._server.poll() is not None

    def join(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(5)


class LocalPool(Pool):
    """A pool of up to `size` worker processes on this machine.

    Entering it with `async with` loads the evaluator and finds out which of the sandbox's protections are active.
    Candidates cannot read the problem's folder or the paths in `hidden`. With `quiet`, what the evaluator prints is
    discarded.
    """

    def __init__(
        self, problem: Problem, settings: Settings, *, size: int = 1, hidden: Sequence[Path] = (), quiet: bool = True
    ) -> None:
        self._settings, self._quiet = settings, quiet
        self._spec = worker_spec(problem, settings)
        self._hidden = [*hidden, *filter(None, [problem.folder])]
        if isinstance(problem, ForeignProblem):
            self._hidden += problem.secrets
            readable = (*settings.sandbox.read, problem.harness.evaluator.parent)
            self._settings = settings.model_copy(
                update={"sandbox": settings.sandbox.model_copy(update={"read": readable})}
            )
        texts = [text for seed in problem.seeds for text in split_files(seed, problem.filename).values()]
        self._preload = sorted({module for text in texts for module in imported_modules(text)})
        self._slots = asyncio.Semaphore(size)
        self._idle: list[_Worker] = []
        self._live: set[_Worker] = set()
        self._killed: list[_Worker] = []
        self.size = size

    async def __aenter__(self) -> Self:
        try:
            self._idle.append(await self._start_worker())
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for worker in list(self._live):
            self._kill(worker)
        for worker in self._killed:
            worker.join()

    async def files_read(self) -> list[Path]:
        return [Path(path) for worker in self._idle for path in await worker.link.ask(["files"], _START_SECONDS)]

    async def run(self, *message: Any) -> Evaluation:
        seconds = self._settings.limits.seconds + _GRACE_SECONDS
        async with self._slots:
            for _ in range(2):  # A worker may die through no fault of this evaluation.
                worker = self._idle.pop() if self._idle else await self._start_worker()
                try:
                    result: Evaluation = await worker.link.ask(message, seconds)
                except TimeoutError:
                    self._kill(worker)
                    reason = "The evaluator ran out of time (limits.seconds)."
                    return Evaluation(Outcome.TIMEOUT, feedback=reason, seconds=seconds)
                except (EOFError, ConnectionError):
                    self._kill(worker)
                else:
                    self._idle.append(worker)
                    return result
        return Evaluation(Outcome.EVALUATOR_ERROR, feedback="The evaluator's process crashed or exited.")

    async def _start_worker(self) -> _Worker:
        try:
            worker = _Worker(self._settings, self._hidden, self._preload, self._quiet)
            self._live.add(worker)
            handshake = await worker.link.ask(self._spec, _START_SECONDS)
        except TimeoutError:
            raise InputError(f"The evaluator took more than {_START_SECONDS} seconds to load.") from None
        except (EOFError, ConnectionError):
            raise SkerryError("The evaluator or its sandbox crashed while loading. Try `skerry doctor`.") from None
        except OSError as error:
            raise SkerryError(f"Cannot start a worker: {error}.") from None
        if isinstance(handshake, SkerryError):
            raise handshake
        self.protections, self.functions = handshake
        missing = [name for name, active in self.protections.items() if not active]
        if missing and self._settings.sandbox.strict:
            raise SkerryError(f"sandbox.strict is set, and these protections are missing: {', '.join(missing)}.")
        return worker

    def _kill(self, worker: _Worker) -> None:
        worker.kill()
        self._live.remove(worker)
        self._killed = [other for other in (*self._killed, worker) if not other.gone]
