"""Skerry discovers better programs with a language model that learns from its results."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from skerry.evolve.errors import Invalid, SkerryError, Stop

if sys.platform == "win32":
    from skerry.evolve.system.windows import refuse_import

    refuse_import()

if TYPE_CHECKING:
    from skerry.api import arun, run
    from skerry.ask_tell import Search
    from skerry.evolve.config.settings import Settings
    from skerry.evolve.problem import Problem
    from skerry.evolve.types import Attempt, Program
    from skerry.results import Run
    from skerry.wandb.callback import WandbCallback

__all__ = [
    "Attempt",
    "Invalid",
    "Problem",
    "Program",
    "Run",
    "Search",
    "Settings",
    "SkerryError",
    "Stop",
    "WandbCallback",
    "arun",
    "run",
]

# These are loaded on first use, because every worker and fork server imports this package.
_MODULES = {
    "Attempt": "skerry.evolve.types",
    "Problem": "skerry.evolve.problem",
    "Program": "skerry.evolve.types",
    "Run": "skerry.results",
    "Search": "skerry.ask_tell",
    "Settings": "skerry.evolve.config.settings",
    "WandbCallback": "skerry.wandb.callback",
    "arun": "skerry.api",
    "run": "skerry.api",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'skerry' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
