"""Serving a pool's requests with a repository's own commands."""

import errno
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from skerry.evaluators.conduct.rules import Rule
from skerry.evaluators.credentials import start_of
from skerry.evaluators.readings import CHECK_RUNS, Reading
from skerry.evaluators.reply import Reply, machine_failure
from skerry.evaluators.repository.calls.boundary import module_of
from skerry.evaluators.repository.checks.base import PASSED, Baseline
from skerry.evaluators.repository.checks.figures import FiguresCheck
from skerry.evaluators.repository.checks.referee import Referee
from skerry.evaluators.repository.edits import EditedFile, files_of, source_of
from skerry.evaluators.repository.harnesses import reading_of
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.shell import SEED_VARIABLE, Failed, Finished, Shell, Version
from skerry.evaluators.repository.surroundings import advice_on_surroundings
from skerry.evaluators.repository.table import Repository
from skerry.evaluators.repository.withheld import IgnoredFiles
from skerry.evaluators.repository.working_copy import Tree
from skerry.evaluators.requests import AUDITS, FRESH_INPUTS, SECOND_WORKLOAD, Audit, Draw, Measure, WorkerRequest
from skerry.evaluators.sandbox.session import Session
from skerry.evaluators.sandbox.spec import MEGABYTE
from skerry.evaluators.scores import clipped, evaluation_of, signature_of
from skerry.evaluators.worker.proxy import ProgramProxy
from skerry.evaluators.worker.runner import LazyProgram, Runner
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.errors import Invalid
from skerry.evolve.types import Evaluation, Outcome

_ENTER, _IMPORT = "skerry_enter.py", "skerry_import.py"
_PRINTS = re.compile(r"print|puts|\bwrite|\bc(out|err)\b|console\.|logg(ing|er)")
_SOURCE = re.compile(r"(?!(.*/)?(node_modules|site-packages|vendor|target)/).*\.(py|sh|c|cc|cpp|rs|go|java|[cm]?[jt]s)")
_SEARCHED_BYTES = 2**16
_UNSTEADY = "unsteady figures"
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\d.]|,\d)")


class Checkout(NamedTuple):
    """What a worker needs to score candidates in a repository."""

    table: Repository
    edited: Sequence[EditedFile]
    checks: Checks
    snapshot: Path
    baseline: Path  # The workers of a pool share this folder.
    ignored: IgnoredFiles


@dataclass(frozen=True)
class _EvaluatorCheck:
    """The problem's own evaluator, as a check that is given a broken version."""

    evaluate: "partial[Reply]"

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        shell.enter(candidate)
        return PASSED if (result := self.evaluate().result).score is not None else result


class RepositoryRunner(Runner):
    """A runner whose worker has a working copy of the repository in `folder`."""

    def __init__(self, checkout: Checkout, folder: Path, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._table, self._edited, self._source = checkout.table, checkout.edited, source_of(checkout.edited)
        self._ignored = checkout.ignored
        self._outlines, seed = [Outline(file, self._table) for file in self._edited], self._version(self._source)

        def sandboxed(run: Any) -> Reply:
            return self._sandboxed(run, "", None, 0, {})

        self._shell = Shell(folder, checkout.snapshot, seed, self._table.build, sandboxed, self._clock)
        self._spec = replace(self._spec, driver=_drivers(folder, self._edited, self._shell.base))
        self._has_evaluator = bool(self._functions.evaluate or self._functions.stages)
        evaluator = _EvaluatorCheck(partial(super().evaluate, self._source, None, 0)) if self._has_evaluator else None
        self._baseline = baseline = Baseline(checkout.baseline, self._clock)
        self._figures = FiguresCheck(self._outlines, checkout.checks.caching)
        is_private = partial(self._ignored.are_quoted_in, public=self._source)
        self._referee = Referee(
            self._table, self._outlines, checkout.checks, seed, self._shell, baseline, evaluator, is_private
        )

    def abilities(self) -> set[str]:
        has_doctests = any("doctest" in part.name for outline in self._outlines for part in outline.frozen)
        # A program that only puts a doctest back is no duplicate of the one that dropped it.
        own = {"source": has_doctests, AUDITS: self._referee.compares, SECOND_WORKLOAD: self._table.holdout}
        own[FRESH_INPUTS] = self._table.is_timed and self._baseline.get(FRESH_INPUTS, self._mentions_random_seed)
        return super().abilities() | {name for name, present in own.items() if present}

    def serve(self, request: WorkerRequest) -> Reply:
        try:
            reply = super().serve(request)
        except Failed as failure:
            reply = failure.reply
        except Invalid as error:
            reply = Reply(Evaluation(Outcome.INVALID, feedback=str(error)))
        except OSError as error:  # A full disk is the usual cause, but a build can also leave what cannot be copied.
            feedback = clipped(f"The working copy could not be set up: {error}")
            if isinstance(error, PermissionError) or error.errno == errno.ENAMETOOLONG:
                return Reply(Evaluation(Outcome.ERROR, feedback=feedback))
            return Reply(machine_failure(feedback), retire=True)
        feedback = reply.result.feedback if isinstance(request, Draw) else self._feedback(request, reply.result)
        return reply._replace(result=replace(reply.result, feedback=feedback, seconds=0))

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        """Check the candidate, read any metric from the benchmark, and then run the evaluator, if there is one."""
        result = self._referee.check(version := self._version(source))
        if result.outcome is not Outcome.OK:
            return Reply(result)
        if self._table.metric:
            result = self.measure(Measure(source, seed)).result
        if runs := self._check_runs(version):
            result = replace(result, metrics={**result.metrics, CHECK_RUNS: [run._asdict() for run in runs]})
        self._shell.enter(version)
        if not self._has_evaluator:
            return Reply(result)
        reply = super().evaluate(source, start, seed)
        if not self._table.benchmark or reply.result.score is None:
            return reply
        signature = signature_of([result.signature, reply.result.signature])
        metrics = {**reply.result.metrics, **result.metrics}
        return reply._replace(result=replace(reply.result, score=result.score, signature=signature, metrics=metrics))

    def holdout(self, source: str, start: str | None) -> Reply:
        self._shell.enter(self._version(source))
        return super().holdout(source, start)

    def measure(self, request: Measure) -> Reply:
        step, metric = "holdout" if request.holdout else "benchmark", self._table.metric
        version = self._version(request.source)
        done = self._shell.require(step, getattr(self._table, step), version, seed=request.seed, merged=bool(metric))
        if not metric:
            return Reply(self._reading(version, done, self._report.command_memory / MEGABYTE).as_result())
        if self._prints_it_too(version, step, done):
            raise Invalid(f"An edit may not {Rule.METRIC}, and with this one the {step} prints it more than once.")
        return Reply(evaluation_of(_last_match(metric, step, done), {}))

    def audit(self, request: Audit) -> Reply:
        return Reply(self._referee.audit(self._version(request.source), is_final=request.is_final))

    def probe(self) -> Reply:
        if self._table.holdout:  # A mistake in it would otherwise show only when the money is spent.
            self.measure(Measure(self._source, holdout=True))
        return Reply(self._referee.probe())

    def _check_runs(self, version: Version) -> list[Reading]:
        """Read the runs that the checks made. Lines that come and go among the original's are no harness's figures."""
        seed = self._version(self._source)
        of_seed = self._referee.take_benchmark_runs(seed)
        readings = [self._reading(seed, done) for done in of_seed]
        if not all(reading.is_like(readings[0]) for reading in readings):
            self._baseline.get(_UNSTEADY, bool)
        runs = of_seed if version == seed else self._referee.take_benchmark_runs(version)
        return [self._reading(version, done) for done in runs]

    def _reading(self, version: Version, done: Finished, peak_mb: float = 0) -> Reading:
        output = f"{done.stdout}\n{done.stderr}"
        trusts_own_loop = self._figures.trusts_own_loop and not self._baseline.has(_UNSTEADY)
        reading = reading_of(output, done.seconds, trusts_own_loop=trusts_own_loop)
        if reading.harness and (
            breach := self._figures.run(version, self._version(self._source), self._shell).feedback
        ):
            raise Invalid(breach)
        return reading._replace(peak_mb=peak_mb)

    def _feedback(self, request: WorkerRequest, result: Evaluation) -> str:
        """Feedback as a prompt may show it, with advice if the failure may come from a file that was left out."""
        source = getattr(request, "source", self._source)
        public = "\n".join([self._source, source, self._table.build, self._table.test, self._table.benchmark])
        if result.outcome is Outcome.OK:
            return self._ignored.withheld_from(result.feedback, public)
        advice = advice_on_surroundings(result.feedback, self._table.path) if source == self._source else ""
        advice = advice or self._ignored.advice(result.feedback, is_original=source == self._source)
        return "\n".join(filter(None, [self._ignored.withheld_from(clipped(result.feedback), public), advice]))

    def _mentions_random_seed(self) -> bool:
        """Tell whether the benchmark, or a source file that it may run, reads the random seed."""
        paths = (Path(path) for name, path in self._shell.base.items() if path and _SOURCE.fullmatch(name))
        texts = (start_of(path, _SEARCHED_BYTES) for path in paths)
        return any(SEED_VARIABLE in text for text in chain([self._table.benchmark], texts))

    def _prints_it_too(self, version: Version, step: str, done: Finished) -> bool:
        """Tell whether a version that prints more than the seed has made a metric appear again."""
        metric, command, seed = self._table.metric, getattr(self._table, step), self._version(self._source)
        before, after = (len(_PRINTS.findall("".join(one.files.values()))) for one in (seed, version))
        if after <= before or len(re.findall(metric, done.stdout, re.MULTILINE)) < 2:
            return False
        output = self._baseline.get(step, lambda: self._shell.require(step, command, seed, merged=True).stdout)
        return len(re.findall(metric, output, re.MULTILINE)) == 1

    def _version(self, source: str) -> Version:
        return Version(files_of(source, self._edited))

    def _program(self, session: Session, seed: int) -> ProgramProxy | LazyProgram:
        session.request("load", _ENTER, seed)
        return LazyProgram(partial(self._load, session, _IMPORT, seed))


def _last_match(pattern: str, step: str, done: Finished) -> float:
    if not (matches := re.findall(pattern, done.stdout, re.MULTILINE)):
        raise Invalid(f"Nothing in the {step}'s output matches the metric `{pattern}`.{done.excerpt}")
    if not (number := _NUMBER.match(matches[-1])):
        raise Invalid(f"The metric `{pattern}` last matched {matches[-1]!r:.80}, which is not a finite number.")
    return float(number[1])


def _drivers(folder: Path, edited: Sequence[EditedFile], tree: Tree) -> dict[str, str]:
    """Programs for the sandbox: one enters the working copy, and one imports the edited modules for an evaluator."""
    modules = dict(module_of(file.name, tree) for file in edited if file.name.endswith(".py"))
    # An installed copy of the package would otherwise be tested in the candidate's place.
    roots = dict.fromkeys(str(folder / root) for root in (".", *(["src"] if "src" in tree else []), *modules.values()))
    return {
        _ENTER: f"import os, sys\nos.chdir({str(folder)!r})\nsys.path[:0] = {list(roots)!r}\n"
        f"os.environ.update(PWD=os.getcwd(), PYTHONPATH={':'.join(roots) + ':'!r} + os.environ['PYTHONPATH'])\n",
        _IMPORT: f"import importlib as _importlib\nfor _name in {list(modules)!r}:\n"
        "    _names = vars(_importlib.import_module(_name))\n"
        "    globals().update({name: _names[name] for name in _names if not name.startswith('__')})\n",
    }
