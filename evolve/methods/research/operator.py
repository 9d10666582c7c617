"""The `research` operator, which is DeepEvolve."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skerry.evolve.methods.research.sources import Sources
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.steps.answers import number_in, records_in
from skerry.evolve.operators.steps.base import Draft, SteppedOperator
from skerry.evolve.origin import ISLAND, Origin, Topic
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.store.choices import groups_by_choice, origin_of
from skerry.evolve.store.rejections import is_withdrawn
from skerry.evolve.types import Program, Prompt

TOPIC = Topic("idea")
_MATURE_CHAIN, _MAX_GENERATIONS, _SUMMARY_WORDS, _MAX_QUERY_CHARACTERS = 10, 64, 300, 300
_QUERY_FORMAT = 'Give each on a line of its own, as a JSON object with the key "query". Write no code.'
_IDEA_FORMAT = """Write no code. Give one JSON object on a line for each idea, with these keys:
- "idea": what to change, how, and why that should help, in a few sentences
- "originality", "potential" and "difficulty": each from 0 to 10"""
_NO_SOURCE = (
    "Research has no source, so ideas come from the model alone. "
    "Set research.documents, research.command or research.function to give it one."
)


class ResearchOperator(SteppedOperator):
    """Has the model write queries, read what they find, and rate some ideas. The best idea is then coded.

    The journal holds each idea with its research, and a proposal's origin names the idea that it codes.
    """

    name = "research"

    def __init__(self, parts: OperatorParts, coders: Mapping[ModelMixture, float]) -> None:
        super().__init__(parts, coders)
        self._settings = settings = parts.settings.research
        self._sources = Sources(settings)
        self.questions = (1 + settings.reflections) * (2 + settings.queries) if self._sources else 1
        entries, coded = self._store.entries(TOPIC), groups_by_choice(self._store, TOPIC)
        self._ideas: list[str] = [entry["idea"] for entry in entries]
        # An earlier process paid for these, and ended before it had their code.
        self._uncoded = deque((number, entry) for number, entry in enumerate(entries) if str(number) not in coded)

    def propose(self, search: SearchView, choices: Choices) -> Draft:
        if not self._sources:
            search.say_once("research", _NO_SOURCE)
        return super().propose(search, choices)

    async def _work(self, draft: Draft, group: Group) -> bool:
        if not (found := self._resumed(draft) or await self._researched(draft)):
            return False
        context, origin = found
        return await self._code(draft, context, group, origin)

    def _resumed(self, draft: Draft) -> tuple[PromptContext, Origin] | None:
        while self._uncoded:
            number, entry = self._uncoded.popleft()
            if parent := self._store.program(entry["parent"]):
                island = entry["island"] % self._parts.settings.islands.count
                context = replace(
                    draft.context, island=island, parents=[parent], examples=(), history=(), weak_cases=()
                )
                return self._with_idea(context, number, draft.origin.with_pick(ISLAND, str(island)))
        return None

    async def _researched(self, draft: Draft) -> tuple[PromptContext, Origin] | None:
        context, opening = self._opening(draft)
        findings: dict[str, str] = {}
        if self._sources:
            await self._look_up(draft, await self._ask(draft, context, opening), findings)
        idea = await self._best_idea(draft, context, findings)
        for _ in range(self._settings.reflections if idea and self._sources else 0):
            question = (
                f"{_findings(findings)}The next idea: {idea}\n\nIf it is sound and specific enough to code, answer "
                f"READY. If not, write up to {self._settings.queries} queries for what is missing. {_QUERY_FORMAT}"
            )
            answer = await self._ask(draft, context, question)
            if re.search(r"(?<!NOT )\bREADY\b", answer):
                break
            if not await self._look_up(draft, answer, findings):
                break
            idea = await self._best_idea(draft, context, findings) or idea
        if not idea:
            return None
        entry: dict[str, Any] = {
            "idea": idea,
            "parent": context.current.id,
            "island": context.island,
            "findings": findings,
        }
        self._store.add_entry(TOPIC, entry)
        self._ideas.append(idea)
        return self._with_idea(replace(draft.context, examples=()), len(self._ideas) - 1, draft.origin)

    def _opening(self, draft: Draft) -> tuple[PromptContext, str]:
        context = draft.context
        inspirations = [
            f"The idea of the earlier program that scores {example.score:.12g}: {idea}"
            for example in context.examples
            if (idea := self._idea_of(example.id))
        ]
        context = replace(context, notes=(*context.notes, *inspirations, *self._history_of(context.current)))
        if not self._sources:
            return context, self._request_for_ideas(context, {})
        count = self._settings.queries
        return (
            context,
            f"Write up to {count} search queries for knowledge that would improve the score. {_QUERY_FORMAT}",
        )

    async def _look_up(self, draft: Draft, answer: str, findings: dict[str, str]) -> bool:
        """Add what the answer's queries find, and tell whether they found anything new."""
        before = len(findings)
        queries = dict.fromkeys(record["query"][:_MAX_QUERY_CHARACTERS] for record in records_in(answer, "query"))
        fresh = [query for query in queries if query and query not in findings][: self._settings.queries]
        if not fresh and not findings:  # The task itself is a fair query for a model that wrote none.
            fresh = [" ".join(self._parts.problem.description.split())[:_MAX_QUERY_CHARACTERS]]
        for query in filter(None, fresh):
            found = await self._sources.look_up(query, draft.search.say_once)
            if len(found.split()) > _SUMMARY_WORDS:
                request = f"Summarise what this says about the query, in under {_SUMMARY_WORDS} words."
                summary = await self._ask_alone(draft, Prompt(user=f"Query: {query}\n\n{found}\n\n{request}"))
                found = " ".join((summary.split() or found.split())[:_SUMMARY_WORDS])
            if found and found not in findings.values():
                findings[query] = found
        return len(findings) > before

    async def _best_idea(self, draft: Draft, context: PromptContext, findings: Mapping[str, str]) -> str:
        """A young line of programs needs ideas that are easy, and a mature one ideas that are new."""
        shown, progress = list(findings.items()), self._progress(context.current)
        while shown and not self._prompt(draft, context, self._request_for_ideas(context, dict(shown))):
            shown.pop(0)
        answer = await self._ask(draft, context, self._request_for_ideas(context, dict(shown)))

        def merit(record: Mapping[str, str]) -> float:
            new, gain, hard = (number_in(record, key, 5, 0, 10) for key in ("originality", "potential", "difficulty"))
            return gain + progress * new - (1 - progress) * hard

        ideas = [record for record in records_in(answer, "idea") if record["idea"]]
        return max(ideas, key=merit)["idea"] if ideas else ""

    def _request_for_ideas(self, context: PromptContext, findings: Mapping[str, str]) -> str:
        is_early = self._progress(context.current) < 0.5
        kind = "simple, and sure to work" if is_early else "bold, since the easy gains have been made"
        return f"{_findings(findings)}Propose 3 to 10 ideas to improve the program. Make them {kind}.\n\n{_IDEA_FORMAT}"

    def _with_idea(self, context: PromptContext, number: int, origin: Origin) -> tuple[PromptContext, Origin]:
        notes, plan = (
            (*context.notes, *self._history_of(context.current)),
            f"Carry out this idea: {self._ideas[number]}",
        )
        return replace(context, notes=notes, plan=plan), origin.with_pick(TOPIC, str(number))

    def _progress(self, program: Program) -> float:
        return len(self._chain(program)) / _MATURE_CHAIN

    def _history_of(self, program: Program) -> list[str]:
        lines = [f"{number}. {idea}" for number, idea in enumerate(self._chain(program), 1)]
        return ["\n".join(["The ideas that led to the current program, the oldest first:", *lines])] if lines else []

    def _chain(self, program: Program) -> list[str]:
        """The latest ideas of a program and its ancestors, the oldest first."""
        line = [program.id]
        while len(line) < _MAX_GENERATIONS and (parents := self._store.parents(line[-1])):
            line.append(parents[0])
        return list(filter(None, map(self._idea_of, reversed(line))))[-_MATURE_CHAIN:]

    def _idea_of(self, id: int) -> str:
        """A repair has the idea of the attempt that it mends. That of a withdrawn attempt is not shown."""
        if is_withdrawn(self._store, id):
            return ""
        origin = origin_of(self._store, id)
        while origin.repair:
            origin = origin_of(self._store, origin.repair.attempt)
        return self._ideas[int(origin.picks[TOPIC])] if TOPIC in origin.picks else ""


def _findings(findings: Mapping[str, str]) -> str:
    return "".join(f'A search for "{query}" found:\n{text}\n\n' for query, text in findings.items())
