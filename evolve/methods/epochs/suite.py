"""CoCoEvo: a model's tests add to the evaluator's score, and are themselves selected by the programs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from statistics import fmean

from skerry.evolve.code.blocks import without_markers
from skerry.evolve.code.fences import fenced
from skerry.evolve.methods.epochs.base import Choice, EpochEnd, EvaluatorFactory, Objective
from skerry.evolve.methods.epochs.parsing import names_in, tests_in
from skerry.evolve.methods.epochs.verdicts import Table, cure_reward, program_fitness, select_tests
from skerry.evolve.protocols import Evaluator
from skerry.evolve.store.record import Epoch
from skerry.evolve.types import Direction, Evaluation, Owner

OWN_SCORE, VERDICTS = "evaluator_score", "test_verdicts"
_FAILURES_SHOWN, _TESTS_SHOWN = 3, 50


class Tests(Objective):
    """A new test counts for one epoch before it is selected, so that a fault which all programs share can be mended."""

    def evaluator(self, epoch: Epoch) -> Evaluator:
        return Suite(self.evaluators, self.problem.goal, self.settings.test_weight, **epoch.state)

    async def advance(self, end: EpochEnd) -> Choice:
        old, count, survivors = list(end.state.get("tests", ())), self.settings.tests, self.best_ids(final=True)
        replies: list[list[str]] = []
        if not end.final:
            best = self.source(survivors[0]) if survivors else ""
            answers = await end.author.write(self._task(), self._questions(best, old), rewarded=True)
            replies = [tests_in(blocks, names_in(self.source(0) or best))[:count] for blocks in answers]
            if replies and not any(replies):
                self.observer.say("The model's answer holds no assertion or test function, so no test is added.")
        tests = list(dict.fromkeys(chain(old, *replies)))
        suite = Suite(self.evaluators, self.problem.goal, self.settings.test_weight, tests, [])
        results = [one for one in await self.score_all(suite, survivors) if one.score is not None]
        table = [[mark == "1" for mark in result.metrics[VERDICTS]] for result in results]
        if any(correct := self._correct(results)):
            earned = {test: cure_reward([row[index] for row in table], correct) for index, test in enumerate(tests)}
            end.author.reward(rewards := [fmean([earned[test] for test in reply] or [-1]) for reply in replies])
            replies = [reply for _, reply in sorted(zip(rewards, replies, strict=True), key=lambda pair: -pair[0])]
        new = [test for test in dict.fromkeys(chain(*replies)) if test not in old][:count]
        # Tests that all programs pass tie in one layer, which would otherwise grow with every epoch.
        kept = select_tests([row[: len(old)] for row in table], count)[-2 * count :] if table else range(len(old))
        columns = [*kept, *map(tests.index, new)]
        state = {"tests": [tests[at] for at in columns], "table": [[row[at] for at in columns] for row in table]}
        return Choice(state, self.best_ids(final=end.final))

    def _correct(self, results: Sequence[Evaluation]) -> list[bool]:
        """The evaluator is the reference. A correct program reaches `best_known`, or else the best score there is."""
        goal, known = self.problem.goal, self.problem.best_known
        fitnesses = [goal.fitness(result.metrics[OWN_SCORE]) for result in results]
        bar = max(fitnesses, default=0) if known is None else goal.fitness(known)
        return [fitness >= bar for fitness in fitnesses]

    def _task(self) -> str:
        return (
            f"# Task\n\n{self.problem.description}\n\n# How to answer\n\n"
            f"Write up to {self.settings.tests} new tests that every correct program passes, and that a wrong one may "
            "fail. Each is one `assert` statement that calls the program's functions by name, with an expected value "
            "that you work out from the task."
        )

    def _questions(self, best: str, old: Sequence[str]) -> Iterator[str]:
        program = (
            f"A program for the task, which may be wrong:\n{fenced(without_markers(best), 'python')}" if best else ""
        )
        existing = "Tests that exist already:\n" + fenced("\n\n".join(old[-_TESTS_SHOWN:]), "python") if old else ""
        for shown in ([program, existing], [program], []):
            yield "\n\n".join(filter(None, [*shown, "Write the new tests. Do not write the program."]))


@dataclass(frozen=True)
class Suite:
    """Each test on a fresh copy of the program, and the evaluator. `table` holds the survivors' verdicts."""

    evaluators: EvaluatorFactory
    goal: Direction
    weight: float
    tests: Sequence[str]
    table: Table

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        runs = []
        for test in self.tests:
            runs.append(await self.evaluators.run_script(test, "1", source))
            if runs[-1].owner is Owner.MACHINE:
                return runs[-1]
        verdicts = [run.score is not None for run in runs]
        bonus = self.weight * program_fitness(verdicts, self.table)
        # The tests come first, since only their share tells which of the evaluator's scores would be a new best.
        result = await self.evaluators.evaluator().evaluate(
            source, start=start, record=None if record is None else record - bonus
        )
        if result.score is None:
            return result
        marks = "".join("01"[verdict] for verdict in verdicts)
        failed = compress(zip(self.tests, runs, strict=True), (not verdict for verdict in verdicts))
        lines = [f"{test}\n  -> {run.feedback:.200}" for test, run in failed][:_FAILURES_SHOWN]
        heading = f"It fails {marks.count('0')} of {len(marks)} tests, which a model wrote and which may be wrong:"
        return replace(
            result,
            score=result.score + self.goal.fitness(bonus),
            metrics={**result.metrics, OWN_SCORE: result.score, VERDICTS: marks},
            feedback="\n".join([result.feedback, *([heading] if lines else []), *lines]).strip(),
            signature=result.signature + marks,
            seconds=result.seconds + sum(run.seconds for run in runs),
        )
