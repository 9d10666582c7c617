"""DeepEvolve as a method: it gives its operator a share of the models' samples."""

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method
from skerry.evolve.methods.research.operator import ResearchOperator
from skerry.evolve.operators.mix import OperatorMix


class Research(Method):
    """Its operator keeps what it needs in the journal."""

    name = "research"

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.research.share)

    def operators(self, mix: OperatorMix) -> OperatorMix:
        return mix.with_steps(ResearchOperator, self.settings.research.share)
