"""Sampling in this process. One thread owns the network, so sampling and training take turns on it."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from skerry.evolve.errors import SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens, Usage
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.decoding import sample_group
from skerry.rl.models.hardware import is_out_of_memory

T = TypeVar("T")


class ModelThread:
    """The one thread that touches the network, which keeps the event loop free."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "skerry-model")
        self.stopping = threading.Event()

    async def run(self, work: Callable[[], T]) -> T:
        """The result of the work, once all earlier work is done."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def close(self) -> None:
        """Interrupt the work in progress, and wait for the thread to end."""
        self.stopping.set()
        self._executor.shutdown(cancel_futures=True)


class LocalPolicy:
    """A model that transformers runs in this process."""

    def __init__(
        self,
        network: Any,
        template: ChatTemplate,
        thread: ModelThread,
        costs: CostTracker,
        *,
        temperature: float,
        version: int,
    ) -> None:
        self._network, self._template, self._thread, self._costs = network, template, thread, costs
        self._temperature, self._version = temperature, version
        self._turn = asyncio.Lock()

    def fits(self, prompt: Prompt) -> bool:
        return self._template.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        template, prompt = self._template, proposal.prompt
        ids = template.encode(prompt)
        work = partial(
            sample_group,
            self._network,
            ids,
            count=count,
            max_tokens=template.reply_limit(prompt, len(ids)),
            temperature=self._temperature,
            seed=proposal.seed,
            is_finished=partial(template.is_finished, prompt),
            stopping=self._thread.stopping,
        )
        async with self._turn:
            began, version = time.monotonic(), self._version
            try:
                replies = await self._thread.run(work)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise SkerryError("Sampling ran out of memory. Lower sampling.group_size and resume.") from None
        produced, seconds = sum(len(reply.ids) for reply in replies), time.monotonic() - began
        self._costs.record(proposal.model, Usage(1, len(ids), produced, 0.0, seconds))
        drawn = [(Tokens(ids, reply.ids, reply.logprobs), reply.finished) for reply in replies]
        return template.completions(prompt, drawn, version, seconds)

    def versions_in_use(self) -> set[int]:
        return set()

    @asynccontextmanager
    async def updating_to(self, version: int, folder: Path) -> AsyncIterator[None]:
        """The trainer changes the very weights that are sampled from, so there is nothing to load."""
        async with self._turn:
            yield
            self._version = version
