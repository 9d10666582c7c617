"""A Python function as a model."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skerry.evolve.config.defaults import HOSTED_REPLY_TOKENS
from skerry.evolve.config.plugins import name_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.answers import completion_of
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.prices import FREE, Price, Rates
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.types import Completion, Prompt, Proposal
from skerry.evolve.usage import Usage, estimated_tokens


def price_of_function(settings: Settings) -> Price:
    """What the user says that a function's tokens cost. A cap of their own would be empty without that."""
    api = settings.api
    if api.input_price is not None and api.output_price is not None:
        return Price(Rates.of(api.input_price, api.output_price))
    if settings.stop.cost and settings.stop.cap:
        raise InputError(
            "stop.cost cannot see what a Python function spends. Set api.input_price and api.output_price, and its "
            "tokens are estimated from the text. Prices of 0 leave it out of the cap."
        )
    return FREE


class FunctionPolicy:
    """Calls `reply(messages)` once for each sample. If it has a price, its tokens are estimated from the text."""

    def __init__(
        self, reply: Callable[..., Any], settings: Settings, costs: CostTracker, say: Callable[[str], None]
    ) -> None:
        self._reply, self._costs, self._price = reply, costs, price_of_function(settings)
        self._most_output, self._is_paid = settings.sampling.max_tokens or HOSTED_REPLY_TOKENS, self._price != FREE
        if self._is_paid:
            costs.announce(say)

    def fits(self, prompt: Prompt) -> bool:
        return True

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        given = estimated_tokens(proposal.prompt.characters) if self._is_paid else 0

        def worst_cost() -> float:
            return self._price.worst_cost(given, self._most_output)

        async with self._costs.reserving(proposal.model, worst_cost if self._is_paid else None) as bill:
            began = time.monotonic()
            text = await call_off_loop(self._reply, proposal.prompt.messages)
            if not isinstance(text, str):
                raise InputError(f"The model `{name_of(self._reply)}` must return text, and returned {text!r:.80}.")
            produced = estimated_tokens(len(text)) if self._is_paid else 0
            cost, seconds = self._price.cost(given, produced), time.monotonic() - began
            bill.usage = Usage(1, given, produced, cost, seconds)
            self._most_output = max(self._most_output, produced)
        reply = replace(completion_of(proposal.prompt, text), input_tokens=given, output_tokens=produced)
        return [replace(reply, cost=cost, seconds=seconds, is_paid=self._is_paid)]
