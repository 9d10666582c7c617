"""Sampling from vLLM by token ids, with a new adapter for each policy version and no restart."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from skerry.evolve.models.cost import CostTracker
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens
from skerry.evolve.usage import Usage
from skerry.rl.backends.vllm.server import Adapter, Server
from skerry.rl.models.chat_template import ChatTemplate

_SECONDS_BETWEEN_REPORTS = 1


@dataclass(kw_only=True)
class VllmPolicy:
    """A model that one or more vLLM servers sample. Each request goes to the least busy."""

    servers: Sequence[Server]
    template: ChatTemplate
    costs: CostTracker
    temperature: float
    adapter: Adapter
    wait: Callable[[str, str], None] = lambda *_: None
    occupy_gpu: Callable[[bool], Awaitable[None]] | None = None  # moves a trainer that shares the server's GPU

    def __post_init__(self) -> None:
        self._in_flight: Counter[Adapter] = Counter()
        self._awake, self._idle = asyncio.Event(), asyncio.Event()
        self._awake.set()
        self._tokens, self._counted_since, self._reporting = 0, 0.0, False

    def twin(self, costs: CostTracker, *, adapted: bool) -> Self:
        return replace(self, costs=costs, adapter=self.adapter if adapted else Adapter(0, None))

    def fits(self, prompt: Prompt) -> bool:
        return self.template.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        ids = self.template.encode(proposal.prompt)
        request = {
            "prompt": ids,
            "n": count,
            "max_tokens": self.template.reply_limit(proposal.prompt, len(ids)),
            "temperature": self.temperature,
            "seed": proposal.seed,
            "stop_token_ids": sorted(self.template.end_ids),
            **({"stop": list(stop)} if (stop := proposal.prompt.reply_format.stop) else {}),
        }
        async with self._requesting() as (server, adapter):
            began = time.monotonic()
            choices = await server.complete(adapter, request, self._count_tokens)
            seconds = time.monotonic() - began
        replies = [
            self.template.trimmed(proposal.prompt, Tokens(ids, one.ids, one.logprobs), one.finish_reason == "stop")
            for one in choices
        ]
        produced = sum(len(choice.ids) for choice in choices)
        self.costs.record(proposal.model, Usage(1, len(ids), produced, 0.0, seconds))
        completions = self.template.completions(proposal.prompt, replies, adapter.version, seconds)
        return [
            replace(completion, provider_fault=f"vLLM cut the reply off: {choice.finish_reason}")
            if completion.truncated and choice.finish_reason in ("abort", "error")
            else completion
            for completion, choice in zip(completions, choices, strict=True)
        ]

    def versions_in_use(self) -> set[int]:
        return {adapter.version for adapter in +self._in_flight}

    @asynccontextmanager
    async def updating_to(self, version: int, folder: Path) -> AsyncIterator[None]:
        async with self.trainers_turn():
            yield
        self.adapter = Adapter(version, folder)
        await self._unload_all_but({self.adapter})

    @asynccontextmanager
    async def trainers_turn(self) -> AsyncIterator[None]:
        """Where the trainer shares the server's GPU, it has that GPU to itself within this block."""
        if self.occupy_gpu:
            self._awake.clear()
            while self._in_flight.total():  # sleep would abort them
                self._idle.clear()
                await self._idle.wait()
            await self.servers[0].control("sleep?level=1")
            await self.occupy_gpu(True)
        yield
        if self.occupy_gpu:
            await self.occupy_gpu(False)
            await self.servers[0].control("wake_up")
        self._awake.set()

    async def close(self) -> None:
        """Leave the servers without this run's adapters."""
        await self._unload_all_but(set())

    @asynccontextmanager
    async def _requesting(self) -> AsyncIterator[tuple[Server, Adapter]]:
        while not self._awake.is_set():
            await self._awake.wait()
        server, adapter = min(self.servers, key=lambda server: server.requests), self.adapter
        if not self._in_flight:
            self._tokens, self._counted_since = 0, time.monotonic()
        server.requests += 1
        self._in_flight[adapter] += 1
        try:
            yield server, adapter
        finally:
            server.requests -= 1
            self._in_flight -= Counter([adapter])
            self._idle.set()
            if self._reporting and not self._in_flight:
                self._reporting = False
                self.wait("sampling", "")
        await self._unload_all_but({self.adapter})

    def _count_tokens(self, count: int) -> None:
        self._tokens += count
        if (seconds := time.monotonic() - self._counted_since) >= _SECONDS_BETWEEN_REPORTS:
            groups, rate = self._in_flight.total(), self._tokens / seconds
            self._tokens, self._counted_since, self._reporting = 0, time.monotonic(), True
            self.wait(
                "sampling", f"vLLM is sampling {groups} {'group' if groups == 1 else 'groups'} at {rate:,.0f} tokens/s"
            )

    async def _unload_all_but(self, kept: set[Adapter]) -> None:
        for server in self.servers:
            for adapter in server.loaded - kept - set(self._in_flight):
                await server.unload(adapter)
