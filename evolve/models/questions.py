"""Asking a model for something other than a child, such as a plan or a lesson."""

import re

from skerry.evolve.code.reasoning import finished_answer
from skerry.evolve.errors import PromptTooLong
from skerry.evolve.protocols import Model
from skerry.evolve.types import Prompt, Proposal

_MAX_LINE_CHARACTERS = 300
_REFUSAL = re.compile(r"(I.m sorry|I am sorry|Sorry|I apologi[sz]e|I can.?(no)?t|I.m (unable|not able))\b")


async def ask(model: Model, prompt: Prompt, seed: int) -> str:
    """The answer without its reasoning, or nothing if the prompt is too long. It may raise BudgetSpent."""
    if not model.policy.fits(prompt):
        return ""
    try:
        (reply,) = await model.policy.sample(Proposal("question", 0, (), prompt, model.name, seed=seed), 1)
    except PromptTooLong:
        return ""
    answer = finished_answer(reply.text)
    return answer.rpartition("\n")[0] or answer if reply.truncated else answer


def statements_in(answer: str, most: int) -> list[str]:
    """The lines of prose in a model's answer, without their bullets. A refusal is no advice, and is left out."""
    prose = re.sub(r"```.*?(```|\Z)", "", answer, flags=re.DOTALL)
    lines = (re.sub(r"^\s*([-*]|\d+[.)])\s+", "", line).strip() for line in prose.splitlines())
    statements = (line for line in lines if len(line.split()) > 2 and not line.endswith(":"))
    return [line[:_MAX_LINE_CHARACTERS] for line in statements if not _REFUSAL.match(line)][:most]
