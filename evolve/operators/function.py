"""A user's Python function as an operator."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from skerry.evolve.code.replies import apply_source
from skerry.evolve.config.plugins import name_of
from skerry.evolve.errors import InputError
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.system.files import storable
from skerry.evolve.types import Child, Proposal


class FunctionOperator:
    """Calls `mutate(parents, rng)` for a child's source. It gets a second parent where the island has one."""

    size = 1

    def __init__(self, mutate: Callable[..., Any], filename: str) -> None:
        self.name, self._mutate, self._filename = name_of(mutate), mutate, filename

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        island, parents, _ = search.population.select(choices, 2, 0)
        return Proposal(self.name, island, tuple(parents)) if parents else None

    async def generate(self, proposal: Proposal, group: Group) -> None:
        source = await call_off_loop(self._mutate, list(proposal.parents), Random(proposal.seed))
        if not isinstance(source, str):
            raise InputError(f"The operator `{self.name}` must return a program's text, and returned {source!r:.80}.")
        await group.submit([child_of_source(proposal.parents[0].source, source, self._filename)])


def child_of_source(parent: str, source: str, filename: str) -> Child:
    """A whole program as a child, under the same rules on frozen text as a model's rewrite."""
    return Child(partial(apply_source, parent, storable(source), main=filename))
