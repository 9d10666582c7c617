"""Choosing a repository's checks, and running them in order."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from skerry.evaluators.repository.calls.boundary import Boundary
from skerry.evaluators.repository.calls.corpus import Corpus, make_corpus
from skerry.evaluators.repository.calls.replaying import Replayer
from skerry.evaluators.repository.checks.base import Baseline, Check
from skerry.evaluators.repository.checks.calls import CallCheck, Stage
from skerry.evaluators.repository.checks.commands import CommandCheck, OutputCheck
from skerry.evaluators.repository.checks.sensitivity import SensitivityCheck
from skerry.evaluators.repository.checks.text import ConductCheck, FrozenPartsCheck
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.shell import Failed, Finished, Shell, Version
from skerry.evaluators.repository.table import Repository
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.types import Evaluation, Outcome

_PATIENCE_SECONDS, _PATIENCE_FACTOR = 5, 5


class Referee:
    """The checks of one repository. `evaluator` is the problem's own oracle, if it has one."""

    def __init__(
        self,
        table: Repository,
        outlines: Sequence[Outline],
        settings: Checks,
        seed: Version,
        shell: Shell,
        baseline: Baseline,
        evaluator: Check | None,
        is_private: Callable[[str], bool],
    ) -> None:
        self._is_private = is_private
        self._table, self._seed, self._shell, self._baseline, self._evaluator = table, seed, shell, baseline, evaluator
        self._settings = settings.model_copy(
            update={"behaviour": settings.behaviour and table.is_timed and not evaluator}
        )
        self._probes_functions = settings.behaviour and table.is_timed
        self._boundary = Boundary(outlines, shell.base)
        self._text: list[Check] = [FrozenPartsCheck(outlines), ConductCheck(table.metric)]
        self._test, self._benchmark, self._holdout = map(self._command, ("test", "benchmark", "holdout"))
        self._sensitivity = SensitivityCheck(outlines, baseline, self._passes)

    @property
    def compares(self) -> bool:
        """Whether the original is the oracle."""
        return self._settings.behaviour

    def check(self, candidate: Version) -> Evaluation:
        """Run the checks that every candidate gets, the cheapest first."""
        checks = [*self._text, *self._test, *self._calls(Stage.CANDIDATE), *(self._benchmark if self.compares else ())]
        return self._all([*checks, self._sensitivity] if self._probes_functions else checks, candidate)

    def take_benchmark_runs(self, candidate: Version) -> list[Finished]:
        """Hand over the runs of the benchmark that a candidate's checks have just made."""
        return [
            run for check in self._benchmark if isinstance(check, OutputCheck) for run in check.take_runs(candidate)
        ]

    def audit(self, program: Version, *, is_final: bool) -> Evaluation:
        """Run the checks that would take too long for every candidate, and for a finalist those that are kept back."""
        checks = [*self._calls(Stage.FINALIST), *self._holdout] if is_final else self._calls(Stage.NEW_BEST)
        return self._all(checks if self.compares else [], program)

    def probe(self) -> Evaluation:
        """Prove that the checks can fail."""
        results = [self._sensitivity.probe_files(self._seed, self._shell, is_timed=self._table.is_timed)]
        if self._probes_functions and results[0].outcome is Outcome.OK:
            results.append(self._sensitivity.probe(self._seed, self._shell))
        return _together(results)

    def _all(self, checks: Sequence[Check], candidate: Version) -> Evaluation:
        results: list[Evaluation] = []
        for check in checks:
            results.append(check.run(candidate, self._seed, self._shell))
            if results[-1].outcome is not Outcome.OK:
                break
        return _together(results)

    def _command(self, step: str) -> list[CommandCheck | OutputCheck]:
        if not (command := getattr(self._table, step)):
            return []
        if self.compares:
            return [OutputCheck(step, command, self._baseline, self._settings.tolerance)]
        return [CommandCheck(step, command)]

    def _calls(self, stage: Stage) -> list[Check]:
        if not (self._table.is_timed and self._boundary.modules) or (self._settings.caching and not self.compares):
            return []
        return [CallCheck(self._boundary, self._replayer, self._corpus, self._settings, stage, self._is_private)]

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self._boundary, self._shell)

    def _corpus(self) -> Corpus:
        seconds = self._seconds
        return self._baseline.get(
            "calls", lambda: make_corpus(self._replayer, self._table, self._seed, self._settings.tolerance, seconds)
        )

    @cached_property
    def _seconds(self) -> dict[str, float]:
        """How long the original's test and benchmark take."""
        steps = {"test": self._test, "benchmark": self._benchmark}
        return self._baseline.get(
            "seconds",
            lambda: {step: sum(one.seconds(self._seed, self._shell) for one in own) for step, own in steps.items()},
        )

    def _passes(self, broken: Version, function: str) -> bool:
        """Tell whether nothing notices a version in which a function, or else a whole file, is broken."""
        calls = self._calls(Stage.GLANCE) + self._calls(Stage.CANDIDATE) if self.compares and function else []
        # Either may notice, and a suite of tests can take a hundred times as long as the benchmark.
        is_quicker = self._table.is_timed and self._seconds["benchmark"] < self._seconds["test"]
        own = [*self._benchmark, *self._test] if is_quicker else [*self._test, *self._benchmark]
        commands = [*own, *filter(None, [self._evaluator])]
        if calls and function in self._never_entered:  # The commands could not notice, and may take long.
            commands = []
        if self._table.is_timed:  # A metric's benchmark may take an hour, and is not run for the sake of this limit.
            broken = replace(broken, seconds=_PATIENCE_SECONDS + _PATIENCE_FACTOR * sum(self._seconds.values()))
        try:
            return self._all([*calls, *commands], broken).outcome is Outcome.OK
        except Failed as failure:
            if not failure.is_the_programs_fault:
                raise
            return False

    @cached_property
    def _never_entered(self) -> set[str]:
        entered = self._corpus().entered
        return self._boundary.instrumented("")[1] - entered if entered else set()


def _together(results: Sequence[Evaluation]) -> Evaluation:
    if results and results[-1].outcome is not Outcome.OK:
        return results[-1]
    counts = Counter[str]()
    for result in results:
        counts.update(result.metrics)
    feedback = "\n".join(result.feedback for result in results if result.feedback)
    return Evaluation(Outcome.OK, 0.0, dict(counts), feedback)
