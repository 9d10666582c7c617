"""Sampling in this process. One thread owns the network, so sampling and training take turns on it."""

import asyncio
import copy
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from skerry.evolve.errors import SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens
from skerry.evolve.usage import Usage
from skerry.rl.backends.local.decoding import Reply, sample_group
from skerry.rl.backends.local.fused_decoder import fused
from skerry.rl.backends.local.int8 import Int8Copy, is_faster_in_int8
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.hardware import is_out_of_memory

T = TypeVar("T")
_TOPIC, _SECONDS_BETWEEN_REPORTS = "sampling", 2.0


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


class Sampler:
    """Samples from a network that may be in training, or from an 8-bit copy of it where `int8` allows and it pays."""

    def __init__(self, network: Any, *, int8: bool) -> None:
        self._original, self._int8 = network, int8 and is_faster_in_int8(network)
        self._outdated = self._adapted = True
        self._make_copy()

    def note_update(self) -> None:
        """Say that the adapter has changed. The next group is drawn from it."""
        self._outdated = True

    def sample(self, prompt: list[int], *, adapted: bool = True, **options: Any) -> list[Reply]:
        """Draw a group of replies, with or without the adapter, and with the options of `sample_group`."""
        with nullcontext() if adapted else self._original.disable_adapter():
            if adapted != self._adapted:  # A refresh would miss the whole layers that some adapters replace.
                self._make_copy()
            elif self._copy and self._outdated:
                self._copy.refresh()
            self._outdated, self._adapted = False, adapted
            return sample_group(self._network, prompt, **options)

    def _make_copy(self) -> None:
        self._copy: Int8Copy | None = None  # Memory is planned for one copy, so any earlier one goes first.
        self._network = self._original
        if self._int8:
            self._copy = Int8Copy(self._original)
            self._network = fused(self._copy.network)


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
        int8: bool = False,
        wait: Callable[[str, str], None] = lambda _topic, _reason: None,
    ) -> None:
        self._sampler, self._template, self._thread, self._costs = Sampler(network, int8=int8), template, thread, costs
        self._temperature, self._version, self._wait = temperature, version, wait
        self._turn, self._adapted = asyncio.Lock(), True

    def twin(self, costs: CostTracker, *, adapted: bool) -> Self:
        twin = copy.copy(self)
        twin._costs, twin._adapted = costs, adapted
        return twin

    def fits(self, prompt: Prompt) -> bool:
        return self._template.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        template, prompt = self._template, proposal.prompt
        ids = template.encode(prompt)
        limit = template.reply_limit(prompt, len(ids))
        progress = _Progress(len(ids), limit)
        work = partial(
            self._sampler.sample,
            ids,
            adapted=self._adapted,
            count=count,
            max_tokens=limit,
            on_step=progress.note,
            temperature=self._temperature,
            seed=proposal.seed,
            is_finished=partial(template.is_finished, prompt),
            stopping=self._thread.stopping,
        )
        async with self._turn:
            began, version = time.monotonic(), self._version
            reporting = asyncio.create_task(progress.report(self._wait))
            try:
                replies = await self._thread.run(work)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise SkerryError("Sampling ran out of memory. Lower sampling.group_size and resume.") from None
            finally:
                reporting.cancel()
                if progress.shown:
                    self._wait(_TOPIC, "")
        produced, seconds = sum(len(reply.ids) for reply in replies), time.monotonic() - began
        self._costs.record(proposal.model, Usage(1, len(ids), produced, 0.0, seconds))
        drawn = [(Tokens(ids, reply.ids, reply.logprobs), reply.finished) for reply in replies]
        return template.completions(prompt, drawn, version, seconds)

    def versions_in_use(self) -> set[int]:
        return set()

    @asynccontextmanager
    async def updating_to(self, version: int, folder: Path) -> AsyncIterator[None]:
        """The trainer changes the weights in this process, so there is nothing to load."""
        async with self._turn:
            self._sampler.note_update()
            yield
            self._version = version


class _Progress:
    """How far a group has come. The model's thread notes it, and the event loop shows it."""

    def __init__(self, prompt_tokens: int, limit: int) -> None:
        self._prompt_tokens, self._limit = prompt_tokens, limit
        self._replies: list[Reply] = []
        self.shown = False

    def note(self, replies: list[Reply]) -> None:
        self._replies = replies

    async def report(self, wait: Callable[[str, str], None]) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            self.shown = True
            if replies := self._replies:
                finished, longest = sum(one.finished for one in replies), max(len(one.ids) for one in replies)
                reached = f"token {longest:,} of at most {self._limit:,}"
                wait(_TOPIC, f"the model is at {reached}, and has finished {finished} of {len(replies)} replies")
            else:
                wait(_TOPIC, f"the model is reading a prompt of {self._prompt_tokens:,} tokens")
