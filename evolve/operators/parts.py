"""What an operator can be built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skerry.evolve.config.settings import Settings
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.operators.completion.prefills import REMEMBERED
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.prompted import PromptBuilder, Task
from skerry.evolve.operators.tasks import model_operators
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Model
from skerry.evolve.store import history
from skerry.evolve.store.writer import Store


@dataclass(frozen=True)
class OperatorParts:
    """The parts of an open run."""

    problem: Problem
    ensemble: Ensemble
    tasks: Mapping[Task, float]
    builder: PromptBuilder
    store: Store

    @property
    def settings(self) -> Settings:
        """The run's settings, with the preset that suits its main model."""
        return self.ensemble.settings

    def prompted(self, models: Sequence[Model]) -> dict[ModelMixture, float]:
        """The operators that put the run's tasks to these models, with weights that add up to 1."""
        return model_operators(self.tasks, models, self.builder, history.latest_prefills(self.store, REMEMBERED))
