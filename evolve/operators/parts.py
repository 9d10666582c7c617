"""What an operator can be built from."""

from collections.abc import Sequence
from dataclasses import dataclass

from skerry.evolve.config.settings import Settings
from skerry.evolve.operators.prompted import PromptBuilder
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Model
from skerry.evolve.store.writer import Store


@dataclass(frozen=True)
class OperatorParts:
    """The parts of an open run. `models` has the main one first, and is empty for a run without a model."""

    problem: Problem
    settings: Settings
    models: Sequence[Model]
    builder: PromptBuilder
    store: Store
