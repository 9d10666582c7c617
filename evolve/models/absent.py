"""A stand-in for a model that this process does not ask."""

from skerry.evolve.types import Completion, Prompt, Proposal


class AbsentPolicy:
    """Lets prompts be written for a model that is somewhere else. Any prompt fits, and an advisor gets no answer."""

    def fits(self, prompt: Prompt) -> bool:
        return True

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        return [Completion()]
