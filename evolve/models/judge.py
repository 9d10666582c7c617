"""The model that answers an evaluator's `llm`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.config.defaults import SERVER_CONCURRENCY
from skerry.evolve.config.model_settings import Sampling
from skerry.evolve.config.servers import JUDGE, MAIN
from skerry.evolve.config.services import server_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, NoEdit, PromptTooLong
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.function import FunctionPolicy
from skerry.evolve.models.routes import routes_of
from skerry.evolve.protocols import Policy
from skerry.evolve.system.calls import is_async
from skerry.evolve.system.files import storable
from skerry.evolve.types import Completion, Prompt, Proposal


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
    """The model of `[judge]`, or else the run's own. `display` holds Opener's `say`, `wait` and `is_stopping`."""
    judge, routes = settings.judge, routes_of(settings)
    if reply and not server_of(judge.name, judge.api_base):
        concurrency = settings.concurrency or (SERVER_CONCURRENCY if is_async(reply) else 1)
        return Judge(str(settings.model), FunctionPolicy(reply, settings, costs, display["say"]), concurrency)
    if not (route := routes.get(JUDGE)):
        raise InputError(
            "The evaluator takes `llm`, which needs a model on a server. Name one with --model or judge.name, such as "
            "openai:NAME, or give --api-base or judge.api_base. A local model cannot judge, because its scores would "
            "drift as it learns."
        )
    from skerry.evolve.models.hosted import Opener  # The client is slow to import.

    is_main_model = MAIN in routes and (route.name, route.url) == (routes[MAIN].name, routes[MAIN].url)
    max_tokens = judge.max_tokens or (settings.sampling.max_tokens if is_main_model else None)
    sampling = Sampling(temperature=judge.temperature, max_tokens=max_tokens)
    policy = await Opener(costs, stack, **display).policy(route, sampling)
    display["say"](f"Judge: {policy.name} at {route.url}. {policy.terms}")
    return Judge(policy.name, policy, settings.concurrency or SERVER_CONCURRENCY)
