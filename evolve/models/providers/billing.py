"""The token counts that a server reports, and what they cost."""

import math
from typing import Any

from skerry.evolve.models.http.stream import value_in
from skerry.evolve.models.prices import Price
from skerry.evolve.types import Usage

_MIN_WINDOW_TOKENS = 256


def usage_of(reported: Any, price: Price, most_input: int, most_output: int) -> Usage:
    """Price one call. A count that is missing, null or zero costs the most that it could have been."""
    given, cached = _count(reported, "prompt_tokens"), _cached(reported)
    produced = max(_count(reported, "completion_tokens"), _count(reported, "total_tokens") - given if given else 0)
    if not (given and produced):
        return Usage(1, given, produced, price.worst_cost(given or most_input, produced or most_output))
    if cached > given:  # This provider counts cached tokens apart.
        given += cached
    written = min(given - cached, _count(value_in(reported, "prompt_tokens_details", dict), "cache_write_tokens"))
    reasoning = _count(value_in(reported, "completion_tokens_details", dict), "reasoning_tokens")
    if reasoning > produced:
        produced += reasoning
    return Usage(1, given, produced, price.cost(given, produced, cached, written=written, reasoning=reasoning))


def prompt_was_cut(reported: Any, characters: int) -> bool:
    """Tell whether the server counted too few tokens to have read a prompt of this length."""
    tokens = _count(reported, "prompt_tokens") + _cached(reported) + _count(reported, "cache_creation_input_tokens")
    if tokens < _MIN_WINDOW_TOKENS:
        return False
    # Ollama cuts a prompt to its window or to half of it, so a count beside a power of two needs less proof.
    at_window = abs(tokens - 2 ** round(math.log2(tokens))) <= 4
    return characters > tokens * (4.5 if at_window else 8)


def _cached(reported: Any) -> int:
    return (
        _count(value_in(reported, "prompt_tokens_details", dict), "cached_tokens")
        or _count(reported, "prompt_cache_hit_tokens")
        or _count(reported, "cache_read_input_tokens")
    )


def _count(table: Any, name: str) -> int:
    count = value_in(table, name, int) or value_in(table, name, float)
    return int(count) if 0 < count < 2**40 else 0
