"""HASE and RQGM: a model's scorer stands in for a costly evaluator, and is repaired where the two disagree."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from skerry.evolve.code.blocks import without_markers
from skerry.evolve.code.fences import fenced
from skerry.evolve.errors import InputError
from skerry.evolve.methods.epochs.base import MIN_FINALISTS, Choice, EpochEnd, EvaluatorFactory, Objective
from skerry.evolve.methods.epochs.oracle import Oracle
from skerry.evolve.methods.epochs.parsing import ignores_program, names_in, scorer_in
from skerry.evolve.protocols import Evaluator
from skerry.evolve.store.epochs import result_of, seed_ids
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.rejections import is_withdrawn
from skerry.evolve.system.files import read_text
from skerry.evolve.types import Evaluation

# Without a scorer, all programs that load tie, and the oracle's few calls go to the latest.
_NO_SCORER = "def score(program):\n    return 0"
_LATEST_COMPARED, _PROGRAMS_SHOWN, _FEEDBACK_CHARACTERS = 24, 4, 500
_REQUEST = (
    "The true evaluator is too costly to run on every program. Write a cheap function `score(program)` that returns a "
    "number close to the true score, and above all ranks programs as the true evaluator does. It calls the program's "
    "functions, as in `program.{}(...)`, and checks their results itself. It cannot read the program's text. It must "
    "raise an exception for a program that the true evaluator would reject. Beware of programs that only look good."
)


class Agreement(NamedTuple):
    """How well a scorer follows the oracle. More is better, and an earlier field counts first."""

    order: float  # the share of the pairs that the oracle tells apart, which the scorer puts in the same order
    strictness: int  # minus the number of programs that only the scorer accepts
    closeness: float  # minus the mean difference between the scores


def agreement(local: Sequence[float | None], true: Sequence[float | None]) -> Agreement:
    """Compare a scorer's fitnesses with the oracle's. A rejected program has None, and ranks last."""
    both = list(zip(local, true, strict=True))
    ranked = [tuple(-math.inf if one is None else one for one in pair) for pair in both]
    pairs = [(low, high) for low, high in combinations(sorted(ranked, key=lambda pair: pair[1]), 2) if low[1] < high[1]]
    gaps = [abs(ours - theirs) for ours, theirs in both if ours is not None and theirs is not None]
    return Agreement(
        fmean([low[0] < high[0] for low, high in pairs] or [1]),
        -sum(ours is not None and theirs is None for ours, theirs in both),
        -sum(gaps) / max(1, len(gaps)),
    )


class Scorer(Objective):
    """The evaluator is the oracle. It judges a few programs of each epoch, and only those enter the final ranking."""

    def evaluator(self, epoch: Epoch) -> Evaluator:
        if epoch.final:
            return Oracle(self.evaluators.evaluator(), self.store, epoch.state["since"])
        return _Local(self.evaluators, epoch.state["scorer"])

    async def advance(self, end: EpochEnd) -> Choice:
        state = end.state or {"since": end.epoch.number, "judged": [], "scorer": await self._first_scorer()}
        oracle = Oracle(self.evaluators.evaluator(), self.store, state["since"])
        judged = {id: fitness for id, fitness in state["judged"] if not is_withdrawn(self.store, id)}
        chosen = [*([] if end.state else seed_ids(self.store)), *self._to_judge(judged)]
        if end.epoch.objective == Epoch().objective:  # The evaluator gave these scores.
            for id in chosen:
                if result := result_of(self.store, id):
                    oracle.note(self.source(id), result)
        judged |= {id: self._fitness(one) for id, one in zip(chosen, await self.score_all(oracle, chosen), strict=True)}
        best = sorted((id for id in judged if judged[id] is not None), key=lambda id: -judged[id])
        best = best[: max(self.settings.survivors, MIN_FINALISTS)]
        state = {**state, "judged": list(judged.items())}
        if end.final:
            return Choice(state, best)
        compared = {id: judged[id] for id in (*seed_ids(self.store), *best, *list(judged)[-_LATEST_COMPARED:])}
        scorer, fault = await self._repaired(state["scorer"], compared, oracle, end)
        if fault:
            self.observer.say(f"The model's new scorer is not used, because {fault}")
        trusted = [id for id in self.best_ids(final=False) if judged.get(id, 0) is not None]
        return Choice(state | {"scorer": scorer, "fault": fault}, [*best, *trusted])

    async def _first_scorer(self) -> str:
        if not (path := self.settings.scorer):
            return _NO_SCORER
        for result in await self.score_all(_Local(self.evaluators, scorer := read_text(path)), seed_ids(self.store)):
            if result.score is None:
                raise InputError(f"`score(program)` in {path} must score the seed:\n{result.feedback}")
        return scorer

    def _to_judge(self, judged: Iterable[int]) -> list[int]:
        """The scorer's favourites, where a mistake costs most. Different scores go first, and of equals the latest."""
        known = set(map(self.source, judged))
        fresh = [one for one in self.store.programs() if one.id > 0 and one.source not in known]
        fresh.sort(key=lambda one: (-one.fitness, -one.id))
        leaders = {one.fitness: one.id for one in reversed(fresh)}
        fresh.sort(key=lambda one: leaders[one.fitness] != one.id)
        return [one.id for one in fresh[: self.settings.oracle_calls]]

    async def _repaired(
        self, scorer: str, true: dict[int, float | None], oracle: Oracle, end: EpochEnd
    ) -> tuple[str, str]:
        """The next scorer, and why a new one was refused. It must score the seeds, and agree better with the oracle."""
        ids, fitnesses = list(true), list(true.values())
        results = await self.score_all(_Local(self.evaluators, scorer), ids)
        standing = agreement(list(map(self._fitness, results)), fitnesses)
        if scorer != _NO_SCORER and standing.order == 1 and not standing.strictness:
            return scorer, ""
        questions = self._questions(scorer, dict(zip(ids, results, strict=True)), true, oracle)
        refusal = f"\n\nYour last scorer was not used, because {fault}" if (fault := end.state.get("fault")) else ""
        if not (replies := await end.author.write(self._task(), (question + refusal for question in questions))):
            return scorer, ""
        if not (new := scorer_in(replies[0], names_in(self.source(0)))):
            return scorer, "the answer defines no `score(program)` in valid Python."
        if ignores_program(new):
            return scorer, "it never uses its argument, so all programs would tie."
        results = await self.score_all(_Local(self.evaluators, new), ids)
        for id, result in zip(ids, results, strict=True):
            if id <= 0 and result.score is None:
                return scorer, f"it fails on a valid program: {result.feedback[-_FEEDBACK_CHARACTERS:]}"
        if (better := agreement(list(map(self._fitness, results)), fitnesses)) <= standing and scorer != _NO_SCORER:
            return scorer, "it agrees no better with the true scores."
        order = f"orders {better.order:.0%} of the judged pairs as the evaluator does"
        is_untested = len(set(fitnesses)) < 2
        self.observer.say(f"A new scorer {'is in use, with no judged pair to check it on' if is_untested else order}.")
        return new, ""

    def _task(self) -> str:
        request = _REQUEST.format(min(names_in(self.source(0)), key=lambda name: (name[0] == "_", name), default="f"))
        aim = f"The aim is to {self.problem.direction} the score."
        return f"# Task\n\n{self.problem.description}\n\n{aim}\n\n# How to answer\n\n{request}"

    def _questions(
        self, scorer: str, local: dict[int, Evaluation], true: dict[int, float | None], oracle: Oracle
    ) -> Iterator[str]:
        """The programs that the scorer overrates most come first, and the best one is shown beside them."""
        by_truth = sorted(true, key=lambda id: _or_worst(true[id]))
        by_scorer = sorted(by_truth, key=lambda id: _or_worst(self._fitness(local[id])))
        overrated = sorted(by_truth, key=lambda id: by_truth.index(id) - by_scorer.index(id))
        cases = [
            fenced(without_markers(self.source(id)), "python")
            + f"\nTrue score: {_told(oracle.verdict(self.source(id)))}"
            + ("" if scorer == _NO_SCORER else f"\nThe current scorer gives: {_told(local[id])}")
            for id in list(dict.fromkeys([*overrated[:1], *by_truth[-1:], *overrated]))[:_PROGRAMS_SHOWN]
        ]
        current = [f"# The current scorer\n\n{fenced(scorer, 'python')}"] if scorer != _NO_SCORER else []
        for count in range(len(cases), -1, -1):
            yield "\n\n".join(
                [*current, *(["# Judged programs"] if count else []), *cases[:count], "Write the new `score(program)`."]
            )

    def _fitness(self, result: Evaluation) -> float | None:
        return None if result.score is None else self.problem.goal.fitness(result.score)


@dataclass(frozen=True)
class _Local:
    """A scorer, in a sandbox of its own."""

    evaluators: EvaluatorFactory
    scorer: str

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        return await self.evaluators.run_script(self.scorer, "score(program)", source)


def _or_worst(fitness: float | None) -> float:
    return -math.inf if fitness is None else fitness


def _told(result: Evaluation | None) -> str:
    verdict = "rejected" if not result or result.score is None else f"{result.score:.8g}"
    return f"{verdict} ({result.feedback[:_FEEDBACK_CHARACTERS]})" if result and result.feedback else verdict
