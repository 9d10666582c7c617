"""The operator of completion mode."""

from dataclasses import replace
from functools import partial
from random import Random

from skerry.evolve.operators.chat import ChatOperator
from skerry.evolve.operators.completion.functions import FENCE, Function, extends_result
from skerry.evolve.operators.completion.prefills import Prefill, TriedPrefills, draw_prefill
from skerry.evolve.operators.completion.replies import apply_completion, reply_end
from skerry.evolve.operators.prompted import CROSSOVER, DIFF, PromptBuilder, Task
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model
from skerry.evolve.system.files import plain_newlines
from skerry.evolve.types import Prompt, Proposal, ReplyFormat

_UNTRIED_DRAWS = 32
_TERM_TOKENS, _STATEMENT_TOKENS = 20, 64  # how much a function may grow at a stroke
_TEMPLATES = {"crossover": "complete_crossover", "instruct": "complete_instruct"}


class CompletionOperator(ChatOperator):
    """Prefills the reply with one of the parent's functions, or a part of it, and lets the model go on.

    A program without a Python function to prefill gets the chat prompt.
    """

    default_examples = 0

    def __init__(self, task: Task, model: Model, builder: PromptBuilder, tried: TriedPrefills) -> None:
        super().__init__(task, model, builder)
        self._tried = tried

    def fitted(self, whole: PromptContext, rng: Random) -> Proposal | None:
        if proposal := super().fitted(whole, rng):
            self._tried.add(proposal.prompt.prefill)
        return proposal

    def _write(self, task: Task, context: PromptContext, rng: Random) -> tuple[str, Prompt]:
        # A small model can neither write a diff nor merge two texts, but it can go on from one.
        drawn = self._untried_prefill(context.current.source, rng, continuing=task in (DIFF, CROSSOVER))
        if not drawn:
            return super()._write(task, context, rng)
        name = task.name if task is not DIFF else "continue" if drawn.continues else "rewrite"
        template, instruction = _TEMPLATES.get(task.template, "complete"), str(task.instruction(context.current, rng))
        return name, prefilled(self._builder.prompts, template, context, drawn.function, drawn.text, instruction)

    def _edit(self, parent: str, reply: str, prompt: Prompt) -> "partial[str]":
        if not prompt.prefill:
            return super()._edit(parent, reply, prompt)
        return partial(apply_completion, parent, plain_newlines(reply), prompt.prefill)

    def _untried_prefill(self, source: str, rng: Random, *, continuing: bool) -> Prefill | None:
        for _ in range(_UNTRIED_DRAWS):
            if not (drawn := draw_prefill(source, rng, continuing=continuing)) or drawn.text not in self._tried:
                break
        return drawn


def prefilled(
    prompts: Prompts, template: str, context: PromptContext, function: Function, prefill: str, instruction: str = ""
) -> Prompt:
    """A prompt whose reply starts with the prefill, and ends where the function does."""
    if extends_result(prefill) and context.parents:
        # The prefill holds the function. A small model that has seen it twice only copies it.
        parent, *mates = context.parents
        shown = replace(parent, source=function.replaced_in(parent.source, ""))
        context = replace(context, parents=[shown, *mates])
    prompt = prompts.render(template, context, instruction=instruction, function=function.name)
    growth = _TERM_TOKENS if "return" in prefill.rpartition("\n")[2] else _STATEMENT_TOKENS
    whole = FENCE + function.signature + function.body
    reply_format = ReplyFormat(whole, growth, partial(reply_end, prefill=prefill), stop=("```",))
    return replace(prompt, prefill=prefill, reply_format=reply_format)
