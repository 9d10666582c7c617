"""The model that answers an evaluator's `llm`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.config.defaults import NO_MODEL, SERVER_CONCURRENCY
from skerry.evolve.config.loading import layer_of
from skerry.evolve.config.model_settings import Api, Sampling
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, NoEdit, PromptTooLong
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.function import FunctionPolicy
from skerry.evolve.protocols import Policy
from skerry.evolve.system.calls import is_async
from skerry.evolve.system.files import storable
from skerry.evolve.types import Completion, Prompt, Proposal

_PRICES = {"input_price", "cached_input_price", "output_price"}


class Judge:
    """Asks one model, a bounded number of prompts at a time, and returns its answers without their reasoning."""

    def __init__(self, name: str, policy: Policy, concurrency: int) -> None:
        self._name, self._policy, self._slots = name, policy, asyncio.Semaphore(concurrency)

    async def __call__(self, prompts: Sequence[str]) -> list[Completion]:
        failures: list[Exception] = []

        async def ask(prompt: str) -> Completion:
            async with self._slots:
                try:
                    return Completion() if failures else await self._ask(prompt)
                except Exception as error:  # Requests in flight are paid for, so they are not cancelled.
                    failures.append(error)
                    return Completion()

        completions = await asyncio.gather(*map(ask, prompts))
        if failures:
            raise failures[0]
        return completions

    async def _ask(self, prompt: str) -> Completion:
        try:
            (completion,) = await self._policy.sample(
                Proposal("llm", 0, (), Prompt(user=storable(prompt)), self._name), 1
            )
            return replace(completion, text=answer_of(completion.text))
        except (PromptTooLong, NoEdit) as error:
            return Completion(provider_fault=str(error))


async def open_judge(
    settings: Settings, reply: Callable[..., Any] | None, costs: CostTracker, stack: AsyncExitStack, **display: Any
) -> Judge:
    """The model of `[judge]`, or else the run's own. `display` holds Endpoint's `say`, `wait` and `is_stopping`."""
    judge = settings.judge
    if reply and not judge.api_base:
        concurrency = settings.concurrency or (SERVER_CONCURRENCY if is_async(reply) else 1)
        return Judge(str(settings.model), FunctionPolicy(reply, costs), concurrency)
    if not (url := judge.api_base or settings.api_base):
        raise InputError(
            "The evaluator takes `llm`, which needs a model on a server. Give --api-base, or set judge.api_base and "
            "judge.name. A local model cannot judge, because its scores would drift as it learns."
        )
    from skerry.evolve.models.hosted import only_model, with_default_key
    from skerry.evolve.models.http.endpoint import Endpoint
    from skerry.evolve.models.providers.chat import ChatPolicy  # The client is slow to import.

    name, is_own = judge.name, not judge.api_base and judge.name in (None, settings.model)
    shared = {} if judge.api_base else settings.api.model_dump(exclude=set() if is_own else _PRICES)
    api = Api(**shared | {key: value for key, value in layer_of(judge).items() if key in Api.model_fields})
    endpoint = Endpoint(url, with_default_key(settings, url, api), **display)
    stack.push_async_callback(endpoint.close)
    if is_own and settings.model != NO_MODEL:
        name = settings.model
    name = name or await only_model(endpoint, "judge.name")
    max_tokens = judge.max_tokens or (settings.sampling.max_tokens if is_own else None)
    sampling = Sampling(temperature=judge.temperature, max_tokens=max_tokens)
    policy = ChatPolicy(endpoint, name, api, sampling, costs, display["say"])
    return Judge(name, policy, settings.concurrency or SERVER_CONCURRENCY)
