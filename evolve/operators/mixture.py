"""One task, shared among several models."""

from collections.abc import Mapping, Sequence

from skerry.evolve.operators.prompted import PromptedOperator
from skerry.evolve.origin import MODEL
from skerry.evolve.protocols import Choices, Group, Model, SearchView
from skerry.evolve.types import Proposal


class ModelMixture:
    """Picks a model, and leaves the group to that model's operator for the task."""

    def __init__(self, models: Sequence[Model], by_model: Mapping[str, PromptedOperator]) -> None:
        self.by_model = by_model
        self.name, self.size = by_model[models[0].name].name, models[0].group_size
        # A weight is a share of the samples, so a model with large groups is picked less often.
        self._weights = {model.name: model.weight / model.group_size for model in models}

    def pick(self, choices: Choices) -> PromptedOperator:
        """The operator of the model whose turn it is."""
        return self.by_model[choices.pick(MODEL, self._weights)]

    def propose(self, search: SearchView, choices: Choices) -> Proposal:
        return self.pick(choices).propose(search, choices)

    async def generate(self, proposal: Proposal, group: Group) -> None:
        await self.by_model[proposal.model].generate(proposal, group)
