"""Asking a model for something other than a child, such as a plan or a lesson."""

from skerry.evolve.errors import PromptTooLong
from skerry.evolve.protocols import Model
from skerry.evolve.types import Prompt, Proposal


async def ask(model: Model, prompt: Prompt, seed: int) -> str:
    """The model's answer, or nothing if the prompt is too long. It is no sample, but may raise BudgetSpent."""
    if not model.policy.fits(prompt):
        return ""
    try:
        (answer,) = await model.policy.sample(Proposal("question", 0, (), prompt, model.name, seed=seed), 1)
    except PromptTooLong:
        return ""
    return answer.text.rpartition("\n")[0] or answer.text if answer.truncated else answer.text
