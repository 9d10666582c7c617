"""Evaluation on a Ray cluster. Each evaluation is a task, and each Ray worker keeps a sandbox between its tasks."""

import asyncio
import logging
import os
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.bundle import Bundle, GrantedData
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.requests import WorkerRequest
from skerry.evaluators.worker.file_log import Use
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import SkerryError
from skerry.evolve.problem import Problem
from skerry.evolve.system.interrupts import interruptible
from skerry.evolve.types import Evaluation

_RETRIES = 10  # Ray repeats a task this often after a node or a worker is lost.
_CHECK_SECONDS = 5


class _RemoteWorker:
    """The unpacked problem and the local pool that one Ray worker process keeps between tasks."""

    def __init__(self, bundle: Bundle, data: GrantedData, settings: Settings) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="skerry-problem-")
        self._data_folder = tempfile.TemporaryDirectory(prefix="skerry-data-")
        self._problem = bundle.unpack(Path(self._folder.name).resolve())
        settings = settings.model_copy(update={"sandbox": data.unpack(Path(self._data_folder.name).resolve())})
        self.runner, self._pool = asyncio.Runner(), LocalPool(self._problem, settings)
        self.runner.run(self._pool.__aenter__())

    async def describe(self) -> tuple[dict[str, bool], set[str]]:
        return self._pool.protections, self._pool.functions

    async def run(self, request: WorkerRequest) -> tuple[Evaluation, dict[str, bool], list[tuple[Use, Path]]]:
        """The paths of the problem's folder are relative, since this node's copy of it lies elsewhere."""
        result, folder = await self._pool.run(request), self._problem.folder
        uses = [
            (use, path.relative_to(folder) if folder and path.is_relative_to(folder) else path)
            for use, path in self._pool.take_file_uses()
            if not path.is_relative_to(Path(self._data_folder.name).resolve())
        ]
        return result, self._pool.protections, uses


_workers: dict[str, _RemoteWorker] = {}


def call_worker(token: str, bundle: list[Any], method: str, arguments: tuple[Any, ...]) -> Any:
    """Run one method as a Ray task, after setting up this process for the pool that `token` names.

    The bundle's reference comes in a list, so that Ray does not fetch the problem for every task. A SkerryError is
    returned in a list and not raised, so that Ray does not wrap it.
    """
    token += os.environ.get("CUDA_VISIBLE_DEVICES", "")  # A sandbox keeps the GPUs that it started with.
    try:
        if token not in _workers:
            _workers[token] = _RemoteWorker(*ray.get(bundle[0]))
        work: Callable[..., Coroutine[Any, Any, Any]] = getattr(_workers[token], method)
        return _workers[token].runner.run(work(*arguments))
    except SkerryError as error:
        return [error]


class RayPool(Pool):
    """A pool whose evaluations are Ray tasks, which Ray repeats elsewhere when a node is lost.

    Entering it connects to `ray.address`, unless this process is already connected to a cluster.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._settings, self._token = problem, settings, uuid.uuid4().hex
        self._needs = {"CPU": settings.ray.cpus, "GPU": settings.ray.gpus}
        self._connected_here = False
        self._uses: list[tuple[Use, Path]] = []
        self._checked = self._last_available = time.monotonic()

    async def __aenter__(self) -> Self:
        settings, bundle = self._settings.picklable(), Bundle.pack(self._problem)
        if settings.ray.gpus:
            settings = settings.model_copy(update={"sandbox": settings.sandbox.model_copy(update={"gpu": True})})
        if not ray.is_initialized():
            with interruptible():
                _connect(settings.ray.address or "auto")
            self._connected_here = True
        try:
            self._bundle = [ray.put((bundle, GrantedData.pack(self._problem, settings.sandbox), settings))]
            options: dict[str, Any] = {
                "num_cpus": settings.ray.cpus,
                "num_gpus": settings.ray.gpus,
                "max_retries": _RETRIES,
                "max_calls": 0,  # Ray would otherwise start a new worker for each task that takes a GPU.
            }
            self._task = ray.remote(**options)(call_worker)
            self.protections, self.functions = await self._call("describe")
        except BaseException:
            await self.__aexit__()
            raise
        self.size = settings.workers or max(1, self._capacity())
        self._slots = asyncio.Semaphore(self.size)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connected_here:
            ray.shutdown()

    async def run(self, request: WorkerRequest) -> Evaluation:
        async with self._slots:
            answer: tuple[Evaluation, dict[str, bool], list[tuple[Use, Path]]] = await self._call("run", request)
        result, protections, uses = answer
        self._uses += uses
        # Nodes may differ, and a run is as safe as the least protected of them.
        self.protections = {name: active and protections[name] for name, active in self.protections.items()}
        return result

    def take_file_uses(self) -> list[tuple[Use, Path]]:
        uses, self._uses, folder = self._uses, [], self._problem.folder
        return [(use, folder / path if folder else path) for use, path in uses]

    async def _call(self, method: str, *arguments: Any) -> Any:
        """Run a task and wait for it. A failure of the cluster stops the run, and is never blamed on a candidate."""
        reference = self._task.remote(self._token, self._bundle, method, arguments)
        answer = asyncio.wrap_future(reference.future())
        try:
            while not (await asyncio.wait([answer], timeout=_CHECK_SECONDS))[0]:
                self._require_capacity()
            match answer.result():
                case [SkerryError() as error]:
                    raise error
                case result:
                    return result
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            raise SkerryError(
                f"The Ray cluster could not evaluate: {cause!s:.600}\n"
                "Every node needs the same Skerry and Python. Mend that, then repeat the command to resume."
            ) from None
        finally:
            if not answer.done():
                answer.cancel()
                ray.cancel(reference, force=True)

    def _capacity(self) -> int:
        """Count the evaluations that the live nodes can run at once."""
        needs = {name: amount for name, amount in self._needs.items() if amount} or {"CPU": 1}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return sum(int(min(node.get(name, 0) / amount for name, amount in needs.items())) for node in nodes)

    def _require_capacity(self) -> None:
        if (now := time.monotonic()) - self._checked < _CHECK_SECONDS / 2:
            return
        self._checked = now
        if self._capacity():
            self._last_available = now
        elif now - self._last_available > self._settings.ray.wait_seconds:
            raise SkerryError(
                f"No node of the Ray cluster has the {self._needs['CPU']:g} CPUs and {self._needs['GPU']:g} GPUs that "
                "an evaluation takes. Add a node, or lower ray.cpus or ray.gpus, then repeat the command."
            )


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes.
            host, _, port = address.removeprefix("ray://").rpartition(":")
            socket.create_connection((host, int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SkerryError(
            f"Cannot reach a Ray cluster at {address}: {error}\n"
            "Start one with `ray start --head`, set ray.address to its host:port, and repeat the command."
        ) from None
