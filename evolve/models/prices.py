"""What a model's tokens cost: the user's own prices, or else those that ship with the genai-prices package."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.http.hosts import is_loopback, is_private

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

_CLOSED = re.compile(
    r"(ft:|(\w+\.)?anthropic\.)?"
    r"(gpt-[3-9]|gpt-\d\d|gpt-chat|chatgpt|o[134](-|$)|codex-|claude|(sonnet|opus|haiku)($|-\d)|gemini|grok-([3-9]|code|build)|sonar|muse-"
    r"|mistral-medium|deepseek-(chat|reasoner)$|qwen[\d.]*-(coder-)?(max|plus|turbo)|nova-(micro|lite|pro))"
)
_LISTED_NAMES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "reasoning": "output_reasoning_mtok",
}


class Rates(NamedTuple):
    """The prices of a million tokens of each kind."""

    input: float
    output: float
    cached: float
    cache_write: float
    reasoning: float

    @classmethod
    def of(cls, input: float = 0, output: float = 0, **special: float) -> "Rates":
        """Make rates in which a kind of token with no price of its own costs what plain input or output does."""
        return cls(input, output, input, input, output)._replace(**special)


@dataclass(frozen=True)
class Price:
    """A model's prices. Each of the `tiers` applies to a whole request whose prompt has more tokens than its key."""

    base: Rates
    tiers: dict[int, Rates] = field(default_factory=dict)
    per_request: float = 0
    train: float = 0  # This is for a million tokens.

    def cost(
        self, input_tokens: int, output_tokens: int, cached_tokens: int = 0, *, written: int = 0, reasoning: int = 0
    ) -> float:
        """Price one request. Its input includes tokens cached or `written` to a cache, and its output `reasoning`."""
        rates = self._rates(input_tokens)
        prompt = (input_tokens - cached_tokens - written) * rates.input
        caching = cached_tokens * rates.cached + written * rates.cache_write
        reply = (output_tokens - reasoning) * rates.output + reasoning * rates.reasoning
        return (prompt + caching + reply) / 1e6 + self.per_request

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Price one request as if every token were of the dearest kind."""
        rates = self._rates(input_tokens)
        prompt = input_tokens * max(rates.input, rates.cached, rates.cache_write)
        return (prompt + output_tokens * max(rates.output, rates.reasoning)) / 1e6 + self.per_request

    def _rates(self, input_tokens: int) -> Rates:
        return self.tiers.get(max((start for start in self.tiers if input_tokens > start), default=-1), self.base)


FREE = Price(Rates.of())


def price_of(model: str, url: str, api: Api, options: Mapping[str, Any] | None = None) -> Price | None:
    """A model's price, or None if it is unknown. The prices in `api` win, and `options` may choose a dearer tier.

    A server on the user's own network is free, unless it offers a closed model, which it must buy from its maker.
    """
    given = {"input": api.input_price, "output": api.output_price, "cached": api.cached_input_price}
    own = {kind: rate for kind, rate in given.items() if rate is not None}
    if "input" in own and "output" in own:
        return Price(Rates.of(**own))
    name = model.lower().removeprefix("models/")
    if not is_closed(name) and is_users_own(url):
        return Price(Rates.of(**own))
    if (info := _find_model(name, url)) is None:
        return None
    # A price that varies with the hour is taken at its highest, so that the cap holds.
    context = {key: value for key, value in {**api.body, **(options or {})}.items() if isinstance(value, str)}
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    prices = (_listed_price(info.get_prices(hour, context), own) for hour in hours)
    return max(prices, key=lambda price: price.cost(1, 1))


def is_closed(model: str) -> bool:
    """Whether a name is that of a model whose weights are not published."""
    return bool(_CLOSED.match(model.lower().rpartition("/")[2]))


def is_users_own(url: str) -> bool:
    """A cloud's private endpoint has a private address too, so a service that the table knows is never the user's."""
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or (not _provider_at(url) and is_private(host))


def listed_models(url: str) -> list[str]:
    """The current models that the table has for the service at a URL."""
    provider = _provider_at(url)
    return [model.id for model in provider.models if not model.deprecated] if provider else []


@cache
def _listing() -> "DataSnapshot":
    from genai_prices.data import providers  # It takes a quarter of a second to import.
    from genai_prices.data_snapshot import DataSnapshot

    return DataSnapshot(providers, from_auto_update=False)


def _provider_at(url: str) -> "Provider | None":
    try:
        return _listing().find_provider(None, None, url)
    except LookupError:
        return None


def _find_model(name: str, url: str) -> "ModelInfo | None":
    providers = _listing().providers
    if provider := _provider_at(url):
        return provider.find_model(name, all_providers=providers)
    if ":" in name and not is_closed(name):
        return None  # An Ollama tag, as in deepseek-r1:32b, is not the hosted model of that name.
    prefix, _, rest = name.partition("/")
    try:
        if rest and any(provider.id == prefix for provider in providers):
            return _listing().find_provider_model(rest, None, prefix, None)[1]
        return _listing().find_provider_model(name.rpartition("/")[2] if is_closed(name) else name, None, None, None)[1]
    except LookupError:
        return None


def _listed_price(listed: Any, own: dict[str, float]) -> Price:
    # The package's own arithmetic takes a quarter of a millisecond for each request.
    replaced = set(own)
    if "input" in own:
        replaced |= {"cached", "cache_write"}
    if "output" in own:
        replaced.add("reasoning")
    rates = {kind: getattr(listed, name) for kind, name in _LISTED_NAMES.items() if kind not in replaced}
    rates = {kind: rate for kind, rate in rates.items() if rate is not None}

    def above(start: int) -> Rates:
        return Rates.of(**{kind: _rate_above(rate, start) for kind, rate in rates.items()}, **own)

    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return Price(
        above(-1), {start: above(start) for start in starts}, _rate_above(listed.requests_kcount or 0, -1) / 1e3
    )


def _rate_above(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
