"""What the operators that ask a model share: building a prompt that fits its window, and reading the replies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import NamedTuple

from skerry.evolve.code.first_program import first_program
from skerry.evolve.code.replies import apply_reply
from skerry.evolve.config.settings import Prompting
from skerry.evolve.errors import InputError
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Choices, Group, Model, Policy, SearchView, Selection
from skerry.evolve.types import Child, Completion, Evaluation, Outcome, Owner, Program, Prompt, Proposal

_SELECTION_TRIES = 8


class Task(NamedTuple):
    """What a model is asked to do with the parents."""

    name: str
    template: str
    parents: int = 1
    instruction: Callable[[Program, Random], object] = lambda parent, rng: ""


DIFF, REWRITE, CROSSOVER = Task("diff", "diff"), Task("rewrite", "rewrite"), Task("crossover", "crossover", 2)
WRITE = Task("write", "write", 0)
REPAIR = Task(
    "repair", "instruct", 1, lambda *_: "This program failed, as its feedback says. Mend it, and keep its idea."
)
# A rewrite invites a different approach, which a plan has ruled out.
FOLLOW = Task("rewrite", "instruct", 1, lambda *_: "Rewrite the current program in the way that is described above.")


@dataclass(frozen=True)
class PromptBuilder:
    """The parts that decide what any prompt shows, and how many replies it gets."""

    prompts: Prompts
    settings: Prompting
    filename: str
    advise: Sequence[Callable[[PromptContext, Choices], PromptContext]] = ()
    group_sizes: Sequence[Callable[[Proposal, SearchView, Choices], int]] = ()


class PromptedOperator(ABC):
    """Asks one model for a group of replies to one prompt."""

    default_examples: int

    def __init__(self, task: Task, model: Model, builder: PromptBuilder) -> None:
        self.name, self.size = task.name, model.group_size
        self._task, self._model, self._builder = task, model, builder

    def propose(self, search: SearchView, choices: Choices) -> Proposal:
        return self.draft(search, choices)[1]

    def draft(self, search: SearchView, choices: Choices) -> tuple[PromptContext, Proposal]:
        """A context and its proposal."""
        context, proposal = self._fitting_draft(search, choices)
        for group_size in self._builder.group_sizes:
            proposal = replace(proposal, size=group_size(proposal, search, choices))
        return context, proposal

    def propose_for(self, parent: Program, search: SearchView, choices: Choices) -> Proposal | None:
        """The proposal that this parent would get if selection drew it, unless it is too long."""
        island, (_, *mates), examples = self._select(search, choices)
        mates, examples = ([other for other in others if other.id != parent.id] for others in (mates, examples))
        return self.fitted(self._context(Selection(island, [parent, *mates], examples), search, choices), choices.rng)

    def _select(self, search: SearchView, choices: Choices) -> Selection:
        wanted = self._builder.settings.examples
        return search.population.select(
            choices, self._task.parents, self.default_examples if wanted is None else wanted
        )

    def _fitting_draft(self, search: SearchView, choices: Choices) -> tuple[PromptContext, Proposal]:
        """Other parents are tried while one is too long, and last of all the seed."""
        for _ in range(_SELECTION_TRIES):
            selection = self._select(search, choices)
            if proposal := self.fitted(context := self._context(selection, search, choices), choices.rng):
                return context, proposal
            if not selection.parents:
                break
            search.say_once(
                "context window",
                f"Program {selection.parents[0].id} does not fit the context window of {self._model.name}, even "
                "without its frozen text, so shorter programs are parents in its place. "
                "Lower sampling.max_tokens, or choose a model with a longer window.",
            )
        seed = Selection(selection.island, list(filter(None, [search.seed_program])), [])
        if proposal := self.fitted(context := self._context(seed, search, choices), choices.rng):
            return context, proposal
        raise InputError(
            f"The {'seed' if seed.parents else 'description'} and a reply do not fit the model's context window. "
            "Shorten it, lower sampling.max_tokens, or choose a model with a longer window."
        )

    def fitted(self, whole: PromptContext, rng: Random) -> Proposal | None:
        """The proposal that shows as much of the context as the context window holds, if it holds any."""
        for context in whole.shrinking():
            name, prompt = self._write(self._task_for(context), context, rng)
            if self._model.policy.fits(prompt):
                broken = context.broken.source if context.broken else None
                return Proposal(
                    name, context.island, tuple(context.parents), prompt, self._model.name, self.size, broken
                )
        return None

    async def generate(self, proposal: Proposal, group: Group) -> None:
        while group.remaining:
            await group.submit(await self.next_batch(proposal, group.remaining, self._model.policy))

    async def next_batch(self, proposal: Proposal, remaining: int, policy: Policy) -> list[Child]:
        """Memory is planned for the usual size, so a larger group is drawn in batches, each with its own seed."""
        batches_drawn = (proposal.size - remaining) // self.size
        batch = replace(proposal, seed=proposal.seed ^ batches_drawn)
        completions = await policy.sample(batch, min(remaining, self.size))
        return [self.child_of(proposal, completion) for completion in completions]

    def child_of(self, proposal: Proposal, completion: Completion) -> Child:
        """The program that a reply makes of its parent, or the reason why it makes none."""
        if completion.provider_fault:
            outcome = Outcome.TRUNCATED if completion.truncated else Outcome.REFUSED
            return Child(Evaluation(outcome, feedback=completion.provider_fault, owner=Owner.PROVIDER), completion)
        if completion.truncated:
            return Child(Evaluation(Outcome.TRUNCATED, feedback="the reply reached the token limit"), completion)
        if not proposal.broken and not proposal.parents:
            return Child(partial(first_program, completion.text, main=self._builder.filename), completion)
        parent = proposal.broken or proposal.parents[0].source
        return Child(self._edit(parent, completion.text, proposal.prompt), completion)

    @abstractmethod
    def _write(self, task: Task, context: PromptContext, rng: Random) -> tuple[str, Prompt]:
        """The name under which the attempts are recorded, and their prompt."""

    def _edit(self, parent: str, reply: str, prompt: Prompt) -> "partial[str]":
        return partial(apply_reply, parent, reply, main=self._builder.filename)

    def _context(self, selection: Selection, search: SearchView, choices: Choices) -> PromptContext:
        settings, context = self._builder.settings, PromptContext(*selection)
        if settings.variants:
            context = replace(context, notes=(choices.rng.choice(settings.variants),))
        for advise in self._builder.advise:
            context = advise(context, choices)
        context = replace(context, hints=tuple(search.hints))
        if context.broken:
            return context
        if not context.parents:
            # Only its failures can tell the model what the evaluator calls, so one is always shown.
            return replace(context, history=search.tried_on(None, context.island, settings.history or 1))
        context = replace(
            context, weak_cases=search.population.weakest_cases(context.current, settings.cases, choices.rng)
        )
        # Without a history, the prompt tells nothing of other attempts, and so not the best score either.
        if not settings.history:
            return context
        history = search.tried_on(context.parents[0], context.island, settings.history)
        return replace(context, history=history, best=search.best)

    def _task_for(self, context: PromptContext) -> Task:
        if context.broken:
            return REPAIR
        if not context.parents:
            return WRITE
        task = REWRITE if len(context.parents) < self._task.parents else self._task
        return FOLLOW if context.plan and task is REWRITE else task
