"""Populations: which programs are kept, and which become parents."""

from collections.abc import Mapping

from skerry.evolve.protocols import Population
from skerry.evolve.settings import Settings
from skerry.islands.archipelago import Archipelago
from skerry.islands.seeds_only import SeedsOnly


def make_population(settings: Settings, objectives: Mapping[str, str]) -> Population:
    if settings.strategy == "best-of-n":
        return SeedsOnly()
    return Archipelago(settings.islands, settings.seed, objectives)
