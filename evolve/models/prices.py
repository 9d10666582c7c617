"""What a model's tokens cost: the user's own prices, or else those that ship with the genai-prices package."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from skerry.evolve.config.model_settings import Api

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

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

    def cost(
        self, input_tokens: int, output_tokens: int, cached_tokens: int = 0, *, written: int = 0, reasoning: int = 0
    ) -> float:
        """Price one request. Its input includes tokens cached or `written` to a cache, and its output `reasoning`."""
        rates = self._rates(input_tokens)
        prompt = (input_tokens - cached_tokens - written) * rates.input
        cache = cached_tokens * rates.cached + written * rates.cache_write
        reply = (output_tokens - reasoning) * rates.output + reasoning * rates.reasoning
        return (prompt + cache + reply) / 1e6 + self.per_request

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Price one request as if every token were of the dearest kind."""
        rates = self._rates(input_tokens)
        prompt = input_tokens * max(rates.input, rates.cached, rates.cache_write)
        return (prompt + output_tokens * max(rates.output, rates.reasoning)) / 1e6 + self.per_request

    def _rates(self, input_tokens: int) -> Rates:
        return self.tiers.get(max((start for start in self.tiers if input_tokens > start), default=-1), self.base)


def price_of(model: str, url: str, api: Api) -> Price | None:
    """Find a model's price without using the network, or None if it has none. The prices in `api` win."""
    given = {"input": api.input_price, "output": api.output_price, "cached": api.cached_input_price}
    own = {kind: rate for kind, rate in given.items() if rate is not None}
    if "input" in own and "output" in own:
        return Price(Rates.of(**own))
    if (info := _find_model(model.lower(), url)) is None:
        return None
    # A price that varies with the hour is taken at its highest, so that the cap holds.
    options = {name: value for name, value in api.body.items() if isinstance(value, str)}
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    prices = (_listed_price(info.get_prices(hour, options), own) for hour in hours)
    return max(prices, key=lambda price: price.cost(1, 1))


def _find_model(name: str, url: str) -> "ModelInfo | None":
    from genai_prices.data import providers  # It takes a quarter of a second to import.
    from genai_prices.data_snapshot import DataSnapshot

    listing, name = DataSnapshot(providers, from_auto_update=False), name.removeprefix("models/")
    prefix, _, rest = name.partition("/")
    try:
        return listing.find_provider(None, None, url).find_model(name, all_providers=providers)
    except LookupError:
        if ":" in name and not name.startswith("ft:"):
            return None  # An Ollama tag, as in deepseek-r1:32b, is not the hosted model of that name.
    try:
        if rest and any(provider.id == prefix for provider in providers):
            return listing.find_provider_model(rest, None, prefix, None)[1]
        return listing.find_provider_model(name, None, None, None)[1]
    except LookupError:
        return None


def _listed_price(listed: Any, own: dict[str, float]) -> Price:
    # The package's own arithmetic takes a quarter of a millisecond for each request.
    replaced = {*own, *(("cached", "cache_write") if "input" in own else ()), *(["reasoning"] * ("output" in own))}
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
