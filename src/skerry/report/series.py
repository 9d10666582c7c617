"""Thinning a series that is too long to draw."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def downsample(items: Sequence[T], max_count: int) -> list[T]:
    """Keep at most `max_count` evenly spaced items, including the first and the last."""
    if len(items) <= max_count:
        return list(items)
    return [items[index * (len(items) - 1) // (max_count - 1)] for index in range(max_count)]


def steady_sample(items: Sequence[T], max_count: int) -> list[T]:
    """Keep every nth item, where n is a power of two, so that a live chart keeps its points as the series grows."""
    return list(items[:: 1 << (max(0, len(items) - 1) // max_count).bit_length()])
