"""One vLLM server: its adapters, and completions that are streamed as token ids."""

import asyncio
import json
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from skerry.evolve.errors import SkerryError
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.models.http.failures import Refused
from skerry.evolve.models.http.stream import Answer, AnswerReader, value_in
from skerry.rl.backends.vllm.process import VllmProcess

_EVERY_REQUEST = {
    "logprobs": 0,
    "return_token_ids": True,
    # A long reply would otherwise be silent for longer than api.timeout_seconds.
    "stream": True,
    # Left out, these would come from the model's generation_config.json, which the trainer knows nothing of.
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
}
_RECOVERIES = 3
_DYING_SECONDS = 2  # a server's port closes before its process ends


@dataclass
class Sampled:
    """One reply's tokens with their log-probabilities, and vLLM's reason for ending it."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finish_reason: str = ""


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

    async def complete(
        self, adapter: Adapter, request: Mapping[str, Any], on_tokens: Callable[[int], None] = lambda _: None
    ) -> Sequence[Sampled]:
        """Sample the request's `n` replies. A server that has restarted is given the adapter again."""
        body = {**_EVERY_REQUEST, **request, "model": adapter.name if adapter.folder else self._model}
        recoveries_left = _RECOVERIES
        while True:
            starts = self._process.starts if self._process else 0
            try:
                await self._load(adapter)
                return await self.endpoint.retrying(partial(self._stream, body, on_tokens))
            except SkerryError as error:
                if self._process and recoveries_left:
                    await asyncio.sleep(_DYING_SECONDS)
                    await self._process.ensure_running()
                restarted = self._process is not None and self._process.starts != starts
                forgotten = isinstance(error, Refused) and error.status == 404 and adapter.folder
                if not recoveries_left or not (restarted or forgotten):
                    raise
                self.loaded.discard(adapter)
                recoveries_left -= 1

    async def unload(self, adapter: Adapter) -> None:
        """Free the server's room for an adapter that no request needs."""
        self.loaded.discard(adapter)
        with suppress(SkerryError):  # a server that has gone holds nothing
            await self.endpoint.text("/unload_lora_adapter", {"lora_name": adapter.name}, retry="none")

    async def control(self, route: str) -> None:
        """Call a route outside the OpenAI API, such as `sleep`."""
        await self.endpoint.text(f"{self.endpoint.url.removesuffix('/v1')}/{route}", {})

    async def _stream(self, body: Mapping[str, Any], on_tokens: Callable[[int], None]) -> Sequence[Sampled]:
        sampled: defaultdict[int, Sampled] = defaultdict(Sampled)

        def add(answer: Answer, event: Any) -> None:
            for position, choice in enumerate(value_in(event, "choices", list)):
                index, ids = value_in(choice, "index", int) or position, value_in(choice, "token_ids", list)
                reply = sampled[index]
                reply.ids += ids
                reply.logprobs += value_in(value_in(choice, "logprobs", dict), "token_logprobs", list)
                reply.finish_reason = value_in(choice, "finish_reason", str) or reply.finish_reason
                answer.choices[index].finish_reason = reply.finish_reason
                on_tokens(len(ids))

        reader = AnswerReader(add, body["n"], expected=True)
        await reader.read(partial(self.endpoint.connection.send, "/completions", json.dumps(body).encode()))
        replies = [reply for _, reply in sorted(sampled.items())][: body["n"]]
        if not replies or not all(map(_is_aligned, replies)):
            raise SkerryError(f"{self.endpoint.url} gave no token ids with matching log-probabilities. Upgrade vLLM.")
        return replies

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


def _is_aligned(reply: Sampled) -> bool:
    numbers = all(isinstance(value, int | float) for value in (*reply.ids, *reply.logprobs))
    return numbers and 0 < len(reply.ids) == len(reply.logprobs)
