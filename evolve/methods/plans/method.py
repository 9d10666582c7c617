"""K-Search as a method: it gives its operator a share of the models' samples."""

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method
from skerry.evolve.methods.plans.operator import PlanOperator
from skerry.evolve.operators.mix import OperatorMix


class Plans(Method):
    """Its operator keeps what it needs in the journal."""

    name = "plans"

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.plans.share)

    def operators(self, mix: OperatorMix) -> OperatorMix:
        return mix.with_steps(PlanOperator, self.settings.plans.share)
