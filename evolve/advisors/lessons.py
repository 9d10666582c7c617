"""A bounded memory of what worked and what failed, and the user's notes. The relevant ones enter prompts."""

import difflib
import math
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path

from skerry.evolve.advisors.base import Advisor, AdvisorContext, statements_in
from skerry.evolve.config.settings import Advice
from skerry.evolve.errors import InputError
from skerry.evolve.prompting.brief import Brief
from skerry.evolve.protocols import Choices
from skerry.evolve.system.files import read_text
from skerry.evolve.types import Attempt, Program

MAX_PASSAGES = 5000
_PASSAGE_CHARACTERS, _EVIDENCE_KEPT, _EVIDENCE_CHARACTERS, _NEW_LESSONS = 700, 4, 500, 3


class Lessons(Advisor):
    """Has the model condense recent gains and failures, and adds the most relevant lessons to prompts."""

    name = "lessons"

    def __init__(self, settings: Advice, description: str, notes: Sequence[str]) -> None:
        self._settings, self._description, self._notes = settings, description, notes
        self.state = {"lessons": [], "worked": [], "failed": [], "samples": 0}

    def advise(self, brief: Brief, choices: Choices) -> Brief:
        parent = brief.current
        query = f"{self._description} {parent.source} {parent.feedback}"
        found = most_relevant([*self.state["lessons"], *self._notes], query, self._settings.lessons_shown)
        return replace(brief, notes=(*brief.notes, *(f"Note: {text}" for text in found)))

    def observe(self, group: Sequence[Attempt], children: Sequence[Program]) -> None:
        if not self._settings.lessons_interval:
            return
        self.state["samples"] += len(group)
        for parent, child in product(group[0].parents[:1], children):
            self._keep("worked" if child.fitness > parent.fitness else "failed", _change(parent, child))
        for attempt in group:
            if attempt.fingerprint and attempt.evaluation and attempt.evaluation.score is None:
                self._keep("failed", attempt.evaluation.feedback)

    def forget_scores(self) -> None:
        self.state |= {"worked": [], "failed": []}

    async def consult(self, context: AdvisorContext) -> None:
        if not 0 < self._settings.lessons_interval <= self.state["samples"]:
            return
        worked, failed = ("\n\n".join(self.state[kind]) or "None." for kind in ("worked", "failed"))
        self.state |= {"worked": [], "failed": [], "samples": 0}
        answer = await context.ask(
            f"{self._description}\n\nChanges that helped:\n{worked}\n\nChanges that did not:\n{failed}\n\n"
            f"State up to {_NEW_LESSONS} lessons for the next attempts, one sentence on each line."
        )
        lessons = dict.fromkeys([*self.state["lessons"], *statements_in(answer, _NEW_LESSONS)])
        self.state["lessons"] = list(lessons)[-self._settings.lessons_kept :]

    def _keep(self, kind: str, evidence: str) -> None:
        self.state[kind] = [*self.state[kind], evidence[:_EVIDENCE_CHARACTERS]][-_EVIDENCE_KEPT:]


def most_relevant(texts: Sequence[str], query: str, count: int) -> list[str]:
    """By the words shared with the query, the rare ones counting most."""
    wanted = _words(query)
    shared = {text: _words(text) & wanted for text in texts}
    frequency = Counter(word for words in shared.values() for word in words)

    def relevance(text: str) -> float:
        weight = math.fsum(math.log(1 + len(texts) / frequency[word]) for word in shared[text])
        return weight / math.sqrt(10 + len(_words(text)))

    return sorted(shared, key=relevance, reverse=True)[:count]


def read_notes(paths: Sequence[Path]) -> list[str]:
    """The passages of the user's text files, and of those in the folders."""
    files = [
        file
        for path in paths
        for file in (sorted([*path.glob("*.txt"), *path.glob("*.md")]) if path.is_dir() else [path])
    ]
    paragraphs = (paragraph for file in files for paragraph in re.split(r"\n\s*\n", read_text(file)))
    passages = [passage for text in paragraphs for passage in textwrap.wrap(text, _PASSAGE_CHARACTERS)]
    if len(passages) > MAX_PASSAGES:
        raise InputError(f"advice.notes holds {len(passages):,} passages, and the limit is {MAX_PASSAGES:,}.")
    return passages


@lru_cache(2 * MAX_PASSAGES)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]{3,}", text.lower()))


def _change(parent: Program, child: Program) -> str:
    lines = difflib.unified_diff(parent.source.splitlines(), child.source.splitlines(), n=0, lineterm="")
    return "\n".join([f"Score {parent.score:.5g} to {child.score:.5g}:", *list(lines)[3:]])
