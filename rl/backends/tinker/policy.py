"""Sampling from a Tinker server by token ids. A request keeps the version that it began with."""

import copy
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from tinker import ModelInput, SamplingParams

from skerry.evolve.errors import SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.system.waiting import Wait, showing
from skerry.evolve.types import Completion, Prompt, Proposal, Tokens
from skerry.evolve.usage import Usage
from skerry.rl.backends.tinker.checkpoint import Checkpoint
from skerry.rl.backends.tinker.service import Service
from skerry.rl.models.chat_template import ChatTemplate


class TinkerPolicy:
    """`sampler` and `base` are the SDK's sampling clients, with the adapter of this `version` and without any."""

    def __init__(
        self,
        service: Service,
        template: ChatTemplate,
        *,
        sampler: Any,
        base: Any,
        version: int,
        temperature: float,
        wait: Wait,
    ) -> None:
        self._service, self._template, self._temperature, self._wait = service, template, temperature, wait
        self._sampler, self._base, self._version = sampler, base, version
        self._in_flight: Counter[int] = Counter()

    def twin(self, costs: CostTracker, *, adapted: bool) -> Self:
        twin = copy.copy(self)
        twin._sampler = self._sampler if adapted else self._base
        if not self._service.is_paid:
            twin._service = copy.copy(self._service)
            twin._service.costs = costs
        return twin

    def fits(self, prompt: Prompt) -> bool:
        return self._template.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        template, prompt, version = self._template, proposal.prompt, self._version
        ids = template.encode(prompt)
        # The protocol takes strings or ids, and not both. It leaves open whether a seed gives all replies one draw.
        ends = sorted(template.end_ids)
        stop = list(prompt.reply_format.stop) or ends
        self._in_flight[version] += 1
        try:
            with showing(self._wait, "sampling", lambda: f"Tinker is sampling {self._in_flight.total()} of the groups"):
                sequences, usage = await self._ask(ids, count, template.reply_limit(prompt, len(ids)), stop)
        finally:
            self._in_flight -= Counter([version])
        if len(sequences) != count or any(not one.tokens or not one.logprobs for one in sequences):
            raise SkerryError(f"{self._service.route.url} left out replies, or their log-probabilities.")
        replies = [
            template.trimmed(prompt, Tokens(ids, list(one.tokens), list(one.logprobs)), one.stop_reason == "stop")
            for one in sequences
        ]
        completions = template.completions(prompt, replies, version, usage.seconds)
        return [replace(one, cost=usage.cost / count, is_paid=self._service.is_paid) for one in completions]

    def versions_in_use(self) -> set[int]:
        return set(self._in_flight)

    @asynccontextmanager
    async def updating_to(self, version: int, folder: Path) -> AsyncIterator[None]:
        yield
        create = partial(self._service.client.create_sampling_client, model_path=Checkpoint.read(folder).sampler)
        self._sampler, self._version = await self._service.call(create), version
        await self.warm_up()

    async def warm_up(self) -> None:
        """SkyRL's JAX back end loads a version over the trainer's weights, so that must not come during an update."""
        await self._ask(sorted(self._template.end_ids)[:1], 1, 1, None)

    async def _ask(
        self, ids: list[int], count: int, limit: int, stop: Sequence[str] | Sequence[int] | None
    ) -> tuple[Sequence[Any], Usage]:
        price, prefill = self._service.price, count * len(ids)

        def usage_of(response: Any) -> Usage:
            # Each reply is billed for the prompt, and all but the first as a hit of the cache.
            cached = prefill - len(ids) + min(len(ids), response.prompt_cache_hit_tokens)
            sampled = sum(len(one.tokens) for one in response.sequences)
            return Usage(1, prefill, sampled, price.cost(prefill, sampled, cached), cached_tokens=cached)

        options = SamplingParams(max_tokens=limit, temperature=self._temperature, stop=stop)
        request = partial(self._sampler.sample, ModelInput.from_ints(ids), count, options)
        most = Usage(cost=price.worst_cost(prefill, count * limit))
        response, usage = await self._service.billed(self._service.route.name, request, most, usage_of)
        return response.sequences, usage
