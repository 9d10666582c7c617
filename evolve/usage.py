"""Tokens and money."""

from collections.abc import Iterable
from typing import NamedTuple


class Usage(NamedTuple):
    """What calls to a model took. The cost is in US dollars, or in the currency of the user's own prices."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    cached_tokens: int = 0  # those of the input that the server had cached

    @property
    def cached_share(self) -> float:
        """The part of the input that was read from a cache."""
        return self.cached_tokens / self.input_tokens if self.input_tokens else 0


def total_usage(usages: Iterable[Usage]) -> Usage:
    """The sum, field by field."""
    return Usage(*map(sum, zip(Usage(), *usages, strict=True)))


def estimated_tokens(characters: int) -> int:
    """About how many tokens a text of this length has. It errs on the high side, as code needs."""
    return -(-characters // 3)
