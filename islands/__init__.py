"""Populations: which programs are kept, and which become parents."""

from skerry.islands.archipelago import Archipelago
from skerry.islands.seeds_only import SeedsOnly

__all__ = ["Archipelago", "SeedsOnly"]
