"""What Tinker charges, which the genai-prices package does not list."""

from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.prices import Price, Rates, is_users_own

# Dollars for a million prefill, sampled and trained tokens, as of October 2026 and without temporary discounts.
LISTED = {
    "Qwen/Qwen3-8B": (0.195, 0.6, 0.44),
    "Qwen/Qwen3.5-4B": (0.33, 1.005, 0.737),
    "Qwen/Qwen3.5-9B": (0.66, 1.995, 1.463),
    "Qwen/Qwen3.6-35B-A3B": (0.54, 1.335, 1.177),
    "Qwen/Qwen3.8-27B": (1.86, 5.595, 4.103),
    "openai/gpt-oss-20b": (0.18, 0.45, 0.396),
    "openai/gpt-oss-120b": (0.33, 0.84, 0.737),
}
_CACHED_SHARE = 0.2


def tinker_price(model: str, url: str, api: Api) -> Price | None:
    """A model's price, or None if it is unknown. The prices in `api` win, and the user's own server is free."""
    if is_users_own(url):
        prefill, sample, train = 0.0, 0.0, 2 * (api.output_price or 0)
    elif model in LISTED:
        prefill, sample, train = LISTED[model]
    elif api.input_price is not None and api.output_price is not None:
        prefill, sample, train = api.input_price, api.output_price, 2 * api.output_price
    else:
        return None
    cached = _given(api.cached_input_price, _given(api.input_price, _CACHED_SHARE * prefill))
    rates = Rates.of(_given(api.input_price, prefill), _given(api.output_price, sample), cached=cached)
    return Price(rates, train=_given(api.train_price, train))


def _given(own: float | None, default: float) -> float:
    return default if own is None else own
