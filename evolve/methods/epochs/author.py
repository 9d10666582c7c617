"""Asking the main model for tests or a scorer, once for each epoch."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from skerry.evolve.code.fences import fences_of
from skerry.evolve.code.reasoning import finished_answer
from skerry.evolve.errors import PromptTooLong
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.prompting.breakpoints import question_prompt
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Completion, Proposal

_TOPIC = "epoch answers"
_SYSTEM = "You write Python code that checks other programs. Put it in one fenced block."


class Author:
    """The model that writes for one epoch, if there is one. Its answers cost tokens, and are not samples."""

    def __init__(self, ensemble: Ensemble | None, store: Store, epoch: int) -> None:
        self._ensemble, self._store, self._epoch = ensemble, store, epoch
        self._replies: list[Completion] = []

    async def write(self, task: str, questions: Iterable[str], *, rewarded: bool = False) -> list[list[str]]:
        """The blocks of code in each reply to the first question that fits. It may raise BudgetSpent.

        `task` comes before the question, and is the same in every epoch.
        A model that learns gives a whole group of replies, if they are to be `rewarded`.
        """
        if not self._ensemble or not self._ensemble.models:
            return []
        if stored := self._store.entries(_TOPIC, self._epoch):
            return list(map(_code_in, stored[-1]))
        model, seed = self._ensemble.models[0], zlib.crc32(f"{self._ensemble.settings.seed}/{self._epoch}".encode())
        count = model.group_size if rewarded and self._ensemble.learner else 1
        for prompt in filter(model.policy.fits, (question_prompt(_SYSTEM, task, question) for question in questions)):
            with suppress(PromptTooLong):
                while missing := count - len(self._replies):
                    proposal = Proposal("question", 0, (), prompt, model.name, count, seed=(seed >> 2) + missing)
                    self._replies += await model.policy.sample(proposal, missing)
                break
        self._store.add_entry(_TOPIC, texts := [reply.text for reply in self._replies], self._epoch)
        return list(map(_code_in, texts))

    def reward(self, rewards: Sequence[float]) -> None:
        """Tell the learner what each reply earned. Replies from before a resume are not trained on."""
        if self._ensemble and self._ensemble.learner and self._replies:
            self._ensemble.learner.reinforce(self._replies, rewards)


def _code_in(reply: str) -> list[str]:
    answer = finished_answer(reply)
    return [fence.code for fence in fences_of(answer, python=True)] or [answer]
