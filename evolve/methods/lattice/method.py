"""EvoLattice as a method: it watches the population, recombines blocks, and shows their statistics in prompts."""

from collections.abc import Sequence
from dataclasses import replace

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method, PopulationWrapper
from skerry.evolve.methods.lattice.alternatives import describe_alternatives
from skerry.evolve.methods.lattice.lattice import Lattice
from skerry.evolve.methods.lattice.operator import BlocksOperator
from skerry.evolve.operators.mix import OperatorMix
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Population
from skerry.evolve.types import Migration, Program


class EvoLattice(Method):
    """It has no state of its own, since the lattice follows from the admitted programs."""

    name, is_repeatable = "lattice", True

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.edits.blocks)

    def operators(self, mix: OperatorMix) -> OperatorMix:
        return mix.with_share("edits.blocks", BlocksOperator(lambda: self._lattice), self.settings.edits.blocks)

    def wrap(self, inner: Population) -> Population:
        self._lattice = Lattice(self.problem.goal)
        return _WithLattice(inner, self._lattice)

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        if context.broken or not context.parents:
            return context
        return replace(context, notes=(*describe_alternatives(self._lattice, context.current), *context.notes))


class _WithLattice(PopulationWrapper):
    def __init__(self, inner: Population, lattice: Lattice) -> None:
        super().__init__(inner)
        self._lattice = lattice

    def admit(self, program: Program) -> Sequence[Migration]:
        self._lattice.add(program)
        return super().admit(program)
