"""What opening a run's models takes, and what it gives."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Protocol, Self, runtime_checkable

from skerry.evolve.config.loading import with_preset
from skerry.evolve.config.presets import MIN_CHAT_PARAMETERS, TINY_MODEL
from skerry.evolve.config.settings import Settings
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.protocols import Learner, Model, Policy, ToDemonstration
from skerry.evolve.store.writer import Store


@dataclass(frozen=True)
class Context:
    """What opening a model needs. Whatever is opened is closed by `stack`."""

    settings: Settings
    store: Store
    costs: CostTracker
    say: Callable[[str], None]
    wait: Callable[[str, str], None]  # shows what a topic is waiting for, until it is given an empty reason
    is_stopping: Callable[[], bool]
    stack: AsyncExitStack
    demonstrator: Callable[[Settings], ToDemonstration]

    def for_size(self, parameters: int | None) -> Self:
        """The context with the preset that suits the main model. A server's model is of unknown size."""
        return replace(self, settings=settings_for_size(self.settings, parameters))


@dataclass(frozen=True)
class Ensemble:
    """A run's models, the main one first, and its settings now that the preset is known."""

    settings: Settings
    models: list[Model]
    concurrency: int  # the default
    learner: Learner | None = None
    teacher: Model | None = None


@runtime_checkable
class Adapted(Protocol):
    """A policy whose adapter can be turned off."""

    def twin(self, costs: CostTracker, *, adapted: bool) -> Policy:
        """The same model with or without its adapter, for after training. Tokens that are free go to `costs`."""


def settings_for_size(settings: Settings, parameters: int | None) -> Settings:
    """The settings above the preset that suits a model with this many parameters."""
    tiny = parameters is not None and parameters < MIN_CHAT_PARAMETERS
    return with_preset(settings, TINY_MODEL if tiny else "none")
