"""What the operators of several steps share: a draft, questions about it, and then one group of tries."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from random import Random
from typing import Any

from skerry.evolve.models.questions import ask
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.prompted import PromptedOperator
from skerry.evolve.origin import Origin
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.types import Prompt, Proposal, ReplyFormat


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft(Proposal):
    """An ordinary proposal with what it was made from, so that it can be made again when the questions are answered."""

    context: PromptContext
    coder: PromptedOperator
    search: SearchView
    rejections: int  # how many the user had made by then

    def check(self) -> None:
        """Raise Outdated if the user has rejected an attempt since, which the draft may show."""
        if self.search.rejections.count != self.rejections:
            raise Outdated


class Outdated(Exception):
    """A draft is given up, and its samples go back to the run."""


class SteppedOperator(ABC):
    """Asks questions, which are not samples, and has one of the run's prompted operators code the answer.

    A group has one prompt, as RL needs. Work that spans several prompts therefore spans several groups, and is tied
    together by their stored origins. First programs, repairs and groups without a usable answer stay as drafted.
    """

    name: str
    questions: float  # the most that a group asks on average, for a dry run's projection

    def __init__(self, parts: OperatorParts, coders: Mapping[ModelMixture, float]) -> None:
        self._parts, self._store, self._coders = parts, parts.store, coders
        self._models = {model.name: model for model in parts.ensemble.models}
        self.size = parts.ensemble.models[0].group_size

    def propose(self, search: SearchView, choices: Choices) -> Draft:
        (mixture,) = choices.rng.choices(list(self._coders), list(self._coders.values()))
        coder = mixture.pick(choices)
        context, proposal = coder.draft(search, choices)
        return Draft(
            **_fields_of(proposal), context=context, coder=coder, search=search, rejections=search.rejections.count
        )

    async def generate(self, proposal: Proposal, group: Group) -> None:
        assert isinstance(proposal, Draft)
        with suppress(Outdated):
            if proposal.broken or not proposal.parents or not await self._work(proposal, group):
                proposal.check()
                await _fill(group, proposal.coder, Proposal(**_fields_of(proposal)))

    def first_question(self, draft: Proposal) -> Prompt | None:
        """What a new run would ask before any code, if anything."""
        assert isinstance(draft, Draft)
        return self._prompt(draft, *self._opening(draft)) if draft.parents else None

    @abstractmethod
    def _opening(self, draft: Draft) -> tuple[PromptContext, str]:
        """The first question, with the context that it is about."""

    @abstractmethod
    async def _work(self, draft: Draft, group: Group) -> bool:
        """Ask the questions that are due, and `_code` the answer. False leaves the group to the draft."""

    async def _ask(self, draft: Draft, context: PromptContext, question: str) -> str:
        """The answer to a question below the task and the context's programs. It is empty if nothing fits."""
        prompt = self._prompt(draft, context, question)
        return await self._ask_alone(draft, prompt) if prompt else ""

    async def _ask_alone(self, draft: Draft, prompt: Prompt) -> str:
        draft.check()
        answer = await ask(self._models[draft.model], prompt, zlib.crc32(prompt.user.encode(), draft.seed) >> 1)
        draft.check()
        return answer

    async def _code(self, draft: Draft, context: PromptContext, group: Group, origin: Origin) -> bool:
        """Fill the group with replies to the context, if it fits. Only these are credited to this operator."""
        draft.check()
        if fitted := draft.coder.fitted(context, Random(draft.seed)):
            drafted: dict[str, Any] = {"size": draft.size, "number": draft.number, "seed": draft.seed}
            await _fill(group, draft.coder, replace(fitted, operator=self.name, origin=origin, **drafted))
        return fitted is not None

    def _prompt(self, draft: Draft, whole: PromptContext, question: str) -> Prompt | None:
        render, policy = self._parts.builder.prompts.render, self._models[draft.model].policy
        prompts = (render("question", context, instruction=question) for context in whole.shrinking())
        # The answer holds no code, so it needs no room for any.
        return next(filter(policy.fits, (replace(prompt, reply_format=ReplyFormat()) for prompt in prompts)), None)


def _fields_of(proposal: Proposal) -> dict[str, Any]:
    return {field.name: getattr(proposal, field.name) for field in fields(Proposal)}


async def _fill(group: Group, coder: PromptedOperator, proposal: Proposal) -> None:
    """Attempts reach the user's callbacks, so they hold a plain proposal and never a draft."""
    group.revise(proposal)
    await coder.generate(proposal, group)
