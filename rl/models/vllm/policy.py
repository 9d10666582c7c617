"""Sampling from vLLM by token ids, with a new adapter for each policy version and no restart."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skerry.evolve.errors import SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.endpoint import Endpoint
from skerry.evolve.models.failures import Refused
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens, Usage
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.vllm.process import VllmProcess

# Left out, these would come from the model's generation_config.json, which the trainer knows nothing of.
_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_RECOVERIES = 3
_DYING_SECONDS = 2  # a server's port closes before its process ends


@dataclass(frozen=True)
class Adapter:
    """One policy version, under the name by which the servers know it."""

    version: int
    folder: Path | None  # None for the model as given
    # vLLM's prefix cache is keyed by name, so no name may ever stand for two sets of weights.
    name: str = field(default_factory=lambda: f"skerry-{secrets.token_hex(8)}")


class Server:
    """One vLLM server, and the adapters that it has loaded."""

    def __init__(self, endpoint: Endpoint, model: str, process: VllmProcess | None = None) -> None:
        self.endpoint, self._model, self._process = endpoint, model, process
        self.loaded: set[Adapter] = set()
        self.requests = 0
        self._loading = asyncio.Lock()

    async def complete(self, adapter: Adapter, request: Mapping[str, Any]) -> Any:
        """A server that has restarted is given the adapter again."""
        for recoveries_left in range(_RECOVERIES, -1, -1):
            starts = self._process.starts if self._process else 0
            try:
                await self._load(adapter)
                name = adapter.name if adapter.folder else self._model
                return await self.endpoint.json("/completions", {**request, "model": name})
            except SkerryError as error:
                if self._process and recoveries_left:
                    await asyncio.sleep(_DYING_SECONDS)
                    await self._process.ensure_running()
                restarted = self._process is not None and self._process.starts != starts
                forgotten = isinstance(error, Refused) and error.status == 404 and adapter.folder
                if not recoveries_left or not (restarted or forgotten):
                    raise
                self.loaded.discard(adapter)
        return None

    async def unload(self, adapter: Adapter) -> None:
        """Free the server's room for an adapter that no request needs."""
        self.loaded.discard(adapter)
        with suppress(SkerryError):  # a server that has gone holds nothing
            await self.endpoint.text("/unload_lora_adapter", {"lora_name": adapter.name}, retry="none")

    async def control(self, route: str) -> None:
        """Call a route outside the OpenAI API, such as `sleep`."""
        await self.endpoint.text(f"{self.endpoint.url.removesuffix('/v1')}/{route}", {})

    async def _load(self, adapter: Adapter) -> None:
        async with self._loading:
            if adapter.folder is None or adapter in self.loaded:
                return
            if adapter.name not in await self.endpoint.model_names():
                body = {"lora_name": adapter.name, "lora_path": str(adapter.folder)}
                try:  # a 500 from this route is final
                    await self.endpoint.text("/load_lora_adapter", body, retry="connection")
                except Refused as refusal:
                    raise SkerryError(
                        f"{self.endpoint.url} did not load the adapter: it {refusal.reason}\nStart it with "
                        "--enable-lora, a --max-lora-rank of at least rl.lora_rank and "
                        f"VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, where it can read {adapter.folder}."
                    ) from None
            self.loaded.add(adapter)


@dataclass(kw_only=True)
class VllmPolicy:
    """A model that one or more vLLM servers sample. Each request goes to the least busy."""

    servers: Sequence[Server]
    template: ChatTemplate
    costs: CostTracker
    temperature: float
    adapter: Adapter
    occupy_gpu: Callable[[bool], Awaitable[None]] | None = None  # moves a trainer that shares the server's GPU

    def __post_init__(self) -> None:
        self._in_flight: Counter[Adapter] = Counter()
        self._awake, self._idle = asyncio.Event(), asyncio.Event()
        self._awake.set()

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
            "logprobs": 0,
            "return_token_ids": True,
            **_WHOLE_DISTRIBUTION,
            **({"stop": list(stop)} if (stop := proposal.prompt.reply_format.stop) else {}),
        }
        async with self._requesting() as (server, adapter):
            began = time.monotonic()
            answer = await server.complete(adapter, request)
            seconds = time.monotonic() - began
        try:
            choices = answer["choices"][:count]
            replies = [self._reply(proposal.prompt, ids, choice) for choice in choices]
        except (KeyError, TypeError, IndexError, ValueError):
            replies = []
        if not replies:
            raise SkerryError(f"{server.endpoint.url} gave no token ids with matching log-probabilities. Upgrade vLLM.")
        produced = sum(len(choice["token_ids"]) for choice in choices)
        self.costs.record(proposal.model, Usage(1, len(ids), produced, 0.0, seconds))
        completions = self.template.completions(proposal.prompt, replies, adapter.version, seconds)
        return [
            replace(completion, provider_fault=f"vLLM cut the reply off: {choice['finish_reason']}")
            if completion.truncated and choice["finish_reason"] in ("abort", "error")
            else completion
            for completion, choice in zip(completions, choices, strict=True)
        ]

    def versions_in_use(self) -> set[int]:
        return {adapter.version for adapter in +self._in_flight}

    @asynccontextmanager
    async def updating_to(self, version: int, folder: Path) -> AsyncIterator[None]:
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
        self.adapter = Adapter(version, folder)
        self._awake.set()
        await self._unload_all_but({self.adapter})

    async def close(self) -> None:
        """Leave the servers without this run's adapters."""
        await self._unload_all_but(set())

    @asynccontextmanager
    async def _requesting(self) -> AsyncIterator[tuple[Server, Adapter]]:
        while not self._awake.is_set():
            await self._awake.wait()
        server, adapter = min(self.servers, key=lambda server: server.requests), self.adapter
        server.requests += 1
        self._in_flight[adapter] += 1
        try:
            yield server, adapter
        finally:
            server.requests -= 1
            self._in_flight -= Counter([adapter])
            self._idle.set()
        await self._unload_all_but({self.adapter})

    async def _unload_all_but(self, kept: set[Adapter]) -> None:
        for server in self.servers:
            for adapter in server.loaded - kept - set(self._in_flight):
                await server.unload(adapter)

    def _reply(self, prompt: Prompt, prompt_ids: list[int], choice: Mapping[str, Any]) -> tuple[Tokens, bool]:
        ids, logprobs = (list(map(int, choice["token_ids"])), list(map(float, choice["logprobs"]["token_logprobs"])))
        if not ids or len(ids) != len(logprobs):
            raise ValueError
        # The server cannot see where a prefilled reply is complete, so whatever it wrote after that is dropped.
        ends = (
            end
            for end in range(1, len(ids) + 1)
            if prompt.reply_format.end and self.template.is_finished(prompt, ids[:end])
        )
        end = next(ends, None)
        finished = end is not None or choice["finish_reason"] == "stop"
        return Tokens(prompt_ids, ids[:end], logprobs[:end]), finished
