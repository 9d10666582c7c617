"""One evaluation: run the problem's functions against a sandboxed candidate, and name the outcome."""

import json
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skerry.evaluators.loading import Functions, WorkerSpec, call, users_traceback
from skerry.evaluators.proxy import ProgramProxy, SandboxHandle
from skerry.evaluators.sandbox.session import ProgramError, ProgramOutOfMemory, Session
from skerry.evaluators.sandbox.spec import Report
from skerry.evaluators.sandbox.wire import Channel
from skerry.evaluators.scores import clipped, evaluation_of
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import Invalid
from skerry.evolve.types import Evaluation, Outcome

_BREACHES = {
    "seconds": (Outcome.TIMEOUT, "The program ran out of time"),
    "memory_mb": (Outcome.MEMORY, "The program used too much memory"),
    "processes": (Outcome.ERROR, "The program started too many processes or threads"),
    "scratch_mb": (Outcome.ERROR, "The program filled its scratch folder"),
}


class Runner:
    """The part of a worker that serves a pool's requests, and turns every failure into an Evaluation."""

    def __init__(self, spec: WorkerSpec, functions: Functions, control: Channel) -> None:
        self._spec, self._functions, self._control = spec, functions, control

    def evaluate(self, source: str, start: str | None, seed: int) -> Evaluation:
        """Run the stages and then `evaluate` on one sandboxed candidate. A stage that returns False rejects it."""

        def staged(program: ProgramProxy, extras: Mapping[str, Any]) -> Any:
            for stage in self._functions.stages:
                verdict = call(stage, program, extras)
                if isinstance(verdict, bool | np.bool_) and not verdict:
                    raise Invalid(f"rejected by {getattr(stage, '__name__', 'a stage')}")
            return call(self._functions.evaluate, program, extras)

        return self._sandboxed(staged, source, start, seed, self._spec.objectives)

    def holdout(self, source: str, start: str | None) -> Evaluation:
        """Run the evaluator's `holdout` function on a sandboxed candidate, with random seed 0 and no stages."""
        holdout = self._functions.holdout
        assert holdout
        return self._sandboxed(lambda program, extras: call(holdout, program, extras), source, start, 0, {})

    def verify(self, solution: str) -> Evaluation:
        """Score a solution given as JSON. It is only data, so no sandbox is started."""
        verify = self._functions.verify
        assert verify
        return _outcome_of(lambda: call(verify, json.loads(solution), {"parameters": self._spec.parameters}), {})

    def draw(self, solution: str) -> Evaluation:
        """Draw a solution given as JSON, and return the SVG text as the evaluation's feedback."""
        draw = self._functions.draw
        assert draw
        try:
            picture = call(draw, json.loads(solution), {"parameters": self._spec.parameters})
        except Exception as error:
            return Evaluation(Outcome.EVALUATOR_ERROR, feedback=users_traceback(error))
        return Evaluation(Outcome.OK, feedback=str(picture))

    def _sandboxed(
        self,
        score: Callable[[ProgramProxy, Mapping[str, Any]], Any],
        source: str,
        start: str | None,
        seed: int,
        objectives: Mapping[str, str],
    ) -> Evaluation:
        began, spec = time.perf_counter(), self._spec
        files = split_files(source, spec.filename)
        main = next(iter(spec.driver), spec.filename)
        session = Session(self._control, spec.result_limit)

        def run() -> Any:
            program = ProgramProxy(session, session.request("load", {**files, **spec.driver}, main, seed))
            sandbox = SandboxHandle(session, files, spec.result_limit)
            parent_solution = None if start is None else json.loads(start)
            return score(program, {"sandbox": sandbox, "parameters": spec.parameters, "start": parent_solution})

        result = _outcome_of(run, objectives)
        report = session.finish()
        # What the sandbox saw stands even if the evaluator caught the exception and returned a score.
        result = _sandbox_verdict(session, report) or result
        output = f"\nOutput:\n{report.output.strip()}" if report.output.strip() else ""
        return replace(result, feedback=(result.feedback + output).strip(), seconds=time.perf_counter() - began)


def _outcome_of(run: Callable[[], Any], objectives: Mapping[str, str]) -> Evaluation:
    try:
        return evaluation_of(run(), objectives)
    except Invalid as error:
        return Evaluation(Outcome.INVALID, feedback=clipped(error))
    except ProgramOutOfMemory as error:
        return Evaluation(Outcome.MEMORY, feedback=clipped(error))
    except ProgramError as error:
        return Evaluation(Outcome.ERROR, feedback=clipped(error))
    except BaseException as error:
        return Evaluation(Outcome.EVALUATOR_ERROR, feedback=clipped(users_traceback(error)))


def _sandbox_verdict(session: Session, report: Report) -> Evaluation | None:
    if report.breach:
        outcome, reason = _BREACHES[report.breach]
        return Evaluation(outcome, feedback=f"{reason} (limits.{report.breach}).")
    if session.fault:
        return Evaluation(Outcome.ERROR, feedback=session.fault)
    if session.ended:
        code = report.exit_code
        how = f"exited with status {code}" if code >= 0 else f"was ended by a signal ({signal.strsignal(-code)})"
        return Evaluation(Outcome.ERROR, feedback=f"The program {how} before it answered.")
    return None
