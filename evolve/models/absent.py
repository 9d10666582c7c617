"""A stand-in for a model that this process does not ask."""

from skerry.evolve.config.settings import Settings
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.protocols import Model
from skerry.evolve.types import Completion, Prompt, Proposal


class AbsentPolicy:
    """Lets prompts be written for a model that is somewhere else. Any prompt fits, and every reply is empty."""

    def fits(self, prompt: Prompt) -> bool:
        return True

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        return [Completion()]


def absent_ensemble(settings: Settings, name: str, concurrency: int = 1) -> Ensemble:
    """The models of a run whose prompts are written and not sent."""
    return Ensemble(settings, [Model(name, AbsentPolicy(), completing=settings.completing)], concurrency)
