"""Skerry discovers better programs with a language model that learns from its results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skerry.evolve.errors import Invalid, SkerryError

if TYPE_CHECKING:
    from skerry.api import run
    from skerry.evolve.problem import Problem
    from skerry.results import Run

__all__ = ["Invalid", "Problem", "Run", "SkerryError", "run"]

# Loaded on first use, because every worker and fork server imports this package.
_HOMES = {"Problem": "skerry.evolve.problem", "Run": "skerry.results", "run": "skerry.api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skerry' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
