"""The `blocks` operator."""

from collections.abc import Callable
from dataclasses import dataclass

from skerry.evolve.methods.lattice.lattice import Lattice
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.types import Child, Proposal

_ONE_BLOCK = (
    "The program has one evolve block, so edits.blocks has nothing to recombine, and its samples go to the other "
    "operators. Put markers around each part that can change by itself."
)


@dataclass(frozen=True, slots=True)
class Recombination(Proposal):
    """A proposal whose child is known already."""

    source: str = ""


class BlocksOperator:
    """Gives a parent other programs' versions of some of its blocks. It passes its turn if no mix is new."""

    name, size = "blocks", 1

    def __init__(self, lattice: Callable[[], Lattice]) -> None:
        self.lattice = lattice  # A rejection replaces it.

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        if not search.best:
            return None
        if not (lattice := self.lattice()).programs:
            search.say_once("one block", _ONE_BLOCK)
            return None
        island, parents, _ = search.population.select(choices, 1, 0)
        if not (mixed := lattice.recombine(parents[0], choices.rng)):
            return None
        source, donors = mixed
        return Recombination(self.name, island, (*parents, *donors), source=source)

    async def generate(self, proposal: Proposal, group: Group) -> None:
        assert isinstance(proposal, Recombination)
        # A mix may differ from a program only in its comments, or have failed before a resume. It is not drawn again.
        if not await group.is_known(proposal.source):
            await group.submit([Child(proposal.source)])
