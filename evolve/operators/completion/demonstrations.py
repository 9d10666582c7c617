"""A child as the completion that would have made it."""

from skerry.evolve.operators.chat import to_chat_demonstration
from skerry.evolve.operators.completion.functions import FENCE, Function, functions_of
from skerry.evolve.operators.completion.operator import prefilled
from skerry.evolve.operators.prompted import PromptBuilder
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.types import Program, Prompt


def to_completion_demonstrations(builder: PromptBuilder, parent: Program, child: Program) -> list[tuple[Prompt, str]]:
    """A prefilled prompt and its reply for each function that the child changed."""
    if not (functions := functions_of(parent.source)):
        return to_chat_demonstration(builder, parent, child)
    after = {function.signature: function for function in functions_of(child.source)}
    demonstrations = []
    for before in functions:
        if (changed := after.get(before.signature)) and changed.body != before.body:
            prefill, reply = as_continuation(before, changed)
            demonstrations.append(
                (prefilled(builder.prompts, "complete", PromptContext(0, [parent]), before, prefill), reply)
            )
    return demonstrations


def as_continuation(before: Function, after: Function) -> tuple[str, str]:
    """A prefill and its reply: a sum's one new term after the others, or else all that follows what both share."""
    added = [term for term in after.terms if term not in before.terms]
    if len(added) == 1 and after.body[: after.result] == before.body[: before.result]:
        (term,) = added
        return after.open_sum([other for other in after.terms if other != term], term[0]), f"{term[1:]}\n"
    whole = FENCE + after.signature + after.body
    prefills = [*map(before.prefill, reversed((0, *before.cuts))), FENCE + before.signature]
    prefill = next(text for text in prefills if whole.startswith(text))
    return prefill, whole.removeprefix(prefill)
