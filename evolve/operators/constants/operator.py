"""The `constants` operator."""

from random import Random

from skerry.evolve.operators.constants.fitting import MAX_EVALUATIONS, Fitter
from skerry.evolve.operators.trials import SampledTrials
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.types import Direction, Proposal

_RADIUS_EXPONENTS = (-1.5, 0)


class ConstantsOperator:
    """Optimises some of a parent's numbers. Every program that it has scored is a sample."""

    name, size = "constants", MAX_EVALUATIONS

    def __init__(self, filename: str, direction: Direction) -> None:
        self._fitter, self._direction = Fitter(filename), direction

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        island, parents, _ = search.population.select(choices, 1, 0)
        can_fit = parents and self._fitter.can_fit(parents[0])
        return Proposal(self.name, island, tuple(parents), keeps_neutral=False) if can_fit else None

    async def generate(self, proposal: Proposal, group: Group) -> None:
        (parent,), rng = proposal.parents, Random(proposal.seed)
        trials = SampledTrials(group, parent, self._direction)
        # Nobody knows whether the numbers are far from their best or nearly there, so the first step varies.
        await self._fitter.fit(parent, trials, 10 ** rng.uniform(*_RADIUS_EXPONENTS), rng)
        await trials.finish()
