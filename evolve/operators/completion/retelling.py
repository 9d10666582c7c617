"""A child as the completion that would have made it."""

from skerry.evolve.operators.chat import retell_in_chat
from skerry.evolve.operators.completion.functions import FENCE, Function, functions_of
from skerry.evolve.operators.completion.operator import prefilled
from skerry.evolve.operators.prompted import Briefing
from skerry.evolve.prompting.brief import Brief
from skerry.evolve.types import Program, Prompt


def retell_as_completions(briefing: Briefing, parent: Program, child: Program) -> list[tuple[Prompt, str]]:
    """A prefilled prompt and its reply for each function that the child changed."""
    if not (functions := functions_of(parent.source)):
        return retell_in_chat(briefing, parent, child)
    after = {function.signature: function for function in functions_of(child.source)}
    retold = []
    for before in functions:
        if (changed := after.get(before.signature)) and changed.body != before.body:
            prefill, reply = as_continuation(before, changed)
            retold.append((prefilled(briefing.prompts, "complete", Brief(0, [parent]), before, prefill), reply))
    return retold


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
