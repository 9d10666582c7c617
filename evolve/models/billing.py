"""What an answer cost, and the most that the next request can cost."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from skerry.evolve.errors import dollars
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http.stream import Answer, value_in
from skerry.evolve.models.prices import FREE, Price, Rates
from skerry.evolve.models.providers.base import Billed
from skerry.evolve.models.routes import Route
from skerry.evolve.usage import Usage

# Where no price is known, a server's bills are measured against these rates, whose ratio is the usual one.
_NOMINAL = Price(Rates.of(input=1, output=5))
_TICKS_PER_DOLLAR = 1e10
_MIN_WINDOW_TOKENS = 256


class Billing:
    """One model's prices. What its server says that it billed wins, and raises the later reservations."""

    def __init__(self, route: Route, costs: CostTracker) -> None:
        listed = route.price() if costs.cap is None else route.required_price()
        self._route, self._costs, self._is_free, self._price = route, costs, listed == FREE, listed or FREE
        self._key = f"{route.url} {route.model}"
        self._unpriced = ""
        self._served_price = cache(self._price_as_served)

    @property
    def is_paid(self) -> bool:
        """Whether requests cost money, in a known amount or not."""
        return not self._is_free or self._key in self._costs.markups

    def describe(self) -> str:
        """A sentence on what the model's tokens are taken to cost."""
        if self._price != FREE or self._route.has_own_prices:
            rates = self._price.base
            return f"A million tokens cost {dollars(rates.input)} in and {dollars(rates.output)} out."
        if self._key in self._costs.markups:
            return "Its answers say what it costs."
        if self._is_free:
            return "It counts as free, on your own server, unless it reports a cost or you give its prices."
        return "Its price is unknown."

    def check(self) -> None:
        """Raise InputError if an answer has shown that a server which seemed free buys a model at an unknown price."""
        if self._unpriced and self._costs.cap is not None and self._key not in self._costs.markups:
            self._route._replace(name=self._unpriced).required_price()

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a request of this size can cost."""
        return self._markup * self._basis.worst_cost(input_tokens, output_tokens)

    def usage(self, billed: Billed, answer: Answer, most_input: int, most_output: int) -> Usage:
        """Price one call. A count that is missing, null or zero costs the most that it could have been."""
        reported = _reported_cost(answer)
        if not reported and self._route.has_own_prices:  # A gateway that knows no price reports 0.
            reported = None
        if billed.input and billed.output:
            served = self._served_price(tuple(answer.served.items()))
            cost = max(_cost(self._price, billed), _cost(served, billed)) if reported is None else reported
            measure = _cost(self._basis, billed)
        else:
            sizes = billed.input or most_input, billed.output or most_output
            cost, measure = self.worst_cost(*sizes) if reported is None else reported, self._basis.worst_cost(*sizes)
        if measure and cost > 1.01 * self._markup * measure:
            self._costs.set_markup(self._key, cost / measure)
        return Usage(1, billed.input, billed.output, cost, cached_tokens=min(billed.cached, billed.input))

    @property
    def _basis(self) -> Price:
        return _NOMINAL if self._price == FREE else self._price

    @property
    def _markup(self) -> float:
        """The highest ratio so far of a bill to its price by `_basis`."""
        return self._costs.markups.get(self._key, 0 if self._price == FREE else 1)

    def _price_as_served(self, served: Iterable[tuple[str, str]]) -> Price:
        """An answer may name a dearer tier than was asked for, or the closed model behind a gateway's own name."""
        options = dict(served)
        model = options.pop("model", None)
        if model and self._is_free and self._route.price(model) is None:
            self._unpriced = model
        return self._route.price(model, options) or self._route.price(None, options) or FREE


def prompt_was_cut(billed: Billed, characters: int) -> bool:
    """Tell whether the server counted too few tokens to have read a prompt of this length."""
    tokens = billed.input + billed.cached + billed.written
    if tokens < _MIN_WINDOW_TOKENS:
        return False
    # Ollama cuts a prompt to its window or to half of it, so a count beside a power of two needs less proof.
    at_window = abs(tokens - 2 ** round(math.log2(tokens))) <= 4
    return characters > tokens * (4.5 if at_window else 8)


def _cost(price: Price, billed: Billed) -> float:
    cached = min(billed.cached, billed.input)
    written, reasoning = min(billed.written, billed.input - cached), min(billed.reasoning, billed.output)
    return price.cost(billed.input, billed.output, cached, written=written, reasoning=reasoning)


def _reported_cost(answer: Answer) -> float | None:
    """The dollars that OpenRouter, Perplexity, DeepInfra, xAI or LiteLLM says that it charged."""
    usage = answer.usage
    if (cost := _amount(usage.get("cost"))) is not None:
        if usage.get("is_byok"):  # The user's own key pays the model's maker, and `cost` is only the gateway's fee.
            cost += _amount(value_in(usage, "cost_details", dict).get("upstream_inference_cost")) or 0
        return cost
    ticks = _amount(usage.get("cost_in_usd_ticks"))
    return (
        _amount(value_in(usage, "cost", dict).get("total_cost"))
        or _amount(usage.get("estimated_cost"))
        or (ticks / _TICKS_PER_DOLLAR if ticks else None)
        or _amount(answer.headers.get("x-litellm-response-cost"))
        or None
    )


def _amount(value: object) -> float | None:
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and 0 <= (amount := float(value)) < math.inf:
            return amount
    return None
