"""Diffs, rewrites and crossovers, asked for in a chat prompt."""

from random import Random

from skerry.evolve.code.blocks import editable_text
from skerry.evolve.code.diffs import diff_between
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.operators.prompted import PromptBuilder, PromptedOperator, Task
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.types import Program, Prompt


class ChatOperator(PromptedOperator):
    """Asks for a reason and then an edit. A reply may be a diff or a rewrite, whichever was asked for."""

    default_examples = 1

    def _write(self, task: Task, context: PromptContext, rng: Random) -> tuple[str, Prompt]:
        instruction = str(task.instruction(context.current, rng))
        return task.name, self._builder.prompts.render(task.template, context, instruction=instruction)


def to_chat_demonstration(builder: PromptBuilder, parent: Program, child: Program) -> list[tuple[Prompt, str]]:
    """The child as a diff if the run asks for diffs, unless most of the code changed, and else as a rewrite.

    Nobody knows the reason for another operator's child. The prompt asks for none, or the model would unlearn them.
    """
    rewrite = fenced(editable_text(child.source), language_of(builder.filename))
    diff = diff_between(parent.source, child.source) if builder.settings.diff else None
    template, reply = ("diff", diff) if diff and len(diff) < 2 * len(rewrite) else ("rewrite", rewrite)
    return [(builder.prompts.render(template, PromptContext(0, [parent]), reason=False), reply)]
