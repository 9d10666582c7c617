"""One evaluation: run the problem's functions against a sandboxed candidate, and name the outcome."""

import json
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skerry.evaluators.loading import Functions, WorkerSpec, call, users_traceback
from skerry.evaluators.proxy import ProgramProxy, SandboxHandle
from skerry.evaluators.reply import (
    EVALUATOR_TIMEOUT,
    PROGRAM_TIMEOUT,
    SUSPENDED,
    Reply,
    evaluator_failure,
    interrupted,
    machine_failure,
)
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.session import ProgramError, ProgramOutOfMemory, Session
from skerry.evaluators.sandbox.spec import OUTSIDE_SIGNALS, Report
from skerry.evaluators.sandbox.wire import Channel, WireError
from skerry.evaluators.scores import clipped, evaluation_of
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import Invalid
from skerry.evolve.types import Evaluation, Outcome

_BREACHES = {
    "seconds": Evaluation(Outcome.TIMEOUT, feedback=PROGRAM_TIMEOUT),
    "evaluator_seconds": evaluator_failure(EVALUATOR_TIMEOUT),
    "memory_mb": Evaluation(Outcome.MEMORY, feedback="The program used too much memory (limits.memory_mb)."),
    "processes": Evaluation(
        Outcome.ERROR, feedback="The program started too many processes or threads (limits.processes)."
    ),
    "scratch_mb": Evaluation(Outcome.ERROR, feedback="The program filled its scratch folder (limits.scratch_mb)."),
}


class Runner:
    """The part of a worker that serves a pool's requests, and turns every failure into a Reply."""

    def __init__(self, spec: WorkerSpec, functions: Functions, control: Channel, clock: ProgramClock) -> None:
        self._spec, self._functions, self._control, self._clock = spec, functions, control, clock

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        """Run the stages and then `evaluate` on one sandboxed candidate. A stage that returns False rejects it."""

        def staged(program: ProgramProxy, extras: Mapping[str, Any]) -> Any:
            for stage in self._functions.stages:
                verdict = call(stage, program, extras)
                if isinstance(verdict, bool | np.bool_) and not verdict:
                    raise Invalid(f"rejected by {getattr(stage, '__name__', 'a stage')}")
            return call(self._functions.evaluate, program, extras)

        return self._sandboxed(staged, source, start, seed, self._spec.objectives)

    def holdout(self, source: str, start: str | None) -> Reply:
        """Run the evaluator's `holdout` function on a sandboxed candidate, with random seed 0 and no stages."""
        holdout = self._functions.holdout
        assert holdout
        return self._sandboxed(lambda program, extras: call(holdout, program, extras), source, start, 0, {})

    def verify(self, solution: str) -> Reply:
        """Score a solution given as JSON. It is only data, so no sandbox is started."""
        verify = self._functions.verify
        assert verify
        extras = {"parameters": self._spec.parameters}
        return Reply(_outcome_of(lambda: call(verify, json.loads(solution), extras), {}, ()))

    def draw(self, solution: str) -> Reply:
        """Draw a solution given as JSON, and return the SVG text as the evaluation's feedback."""
        draw = self._functions.draw
        assert draw
        try:
            picture = str(call(draw, json.loads(solution), {"parameters": self._spec.parameters}))
        except BaseException as error:
            return Reply(evaluator_failure(users_traceback(error)))
        return Reply(Evaluation(Outcome.OK, feedback=picture))

    def _sandboxed(
        self,
        score: Callable[[ProgramProxy, Mapping[str, Any]], Any],
        source: str,
        start: str | None,
        seed: int,
        objectives: Mapping[str, str],
    ) -> Reply:
        began, spec = time.perf_counter(), self._spec
        files = split_files(source, spec.filename)
        main = next(iter(spec.driver), spec.filename)
        try:
            session = Session(self._control, self._clock, spec.result_limit)
            failure = session.request("install", {**files, **spec.driver})
        except OSError as error:
            failure = error.strerror
        except (ProgramError, WireError) as error:
            if not session.ended:
                return Reply(Evaluation(Outcome.ERROR, feedback=clipped(error)), retire=True)
            failure = "its process ended"
        if failure:
            return Reply(machine_failure(f"The sandbox could not be set up: {failure}."), retire=True)

        def run() -> Any:
            program = ProgramProxy(session, session.request("load", main, seed))
            sandbox = SandboxHandle(session, files, spec.result_limit)
            parent_solution = None if start is None else json.loads(start)
            return score(program, {"sandbox": sandbox, "parameters": spec.parameters, "start": parent_solution})

        result = _outcome_of(run, objectives, spec.features)
        try:
            report = session.finish()
        except (EOFError, OSError):
            return interrupted("The sandbox's fork server was killed.")
        # What the sandbox saw stands even if the evaluator caught the exception and returned a score.
        result = _sandbox_verdict(session, report) or result
        output = f"\nOutput:\n{report.output.strip()}" if report.output.strip() else ""
        result = replace(result, feedback=(result.feedback + output).strip(), seconds=time.perf_counter() - began)
        if session.ended and not report.breach and -report.exit_code in OUTSIDE_SIGNALS:
            return Reply(result, "The program's process was killed.")
        return Reply(result, SUSPENDED if report.suspended else "")


def _outcome_of(run: Callable[[], Any], objectives: Mapping[str, str], features: Sequence[str]) -> Evaluation:
    try:
        return evaluation_of(run(), objectives, features)
    except Invalid as error:
        return Evaluation(Outcome.INVALID, feedback=clipped(error))
    except ProgramOutOfMemory as error:
        return Evaluation(Outcome.MEMORY, feedback=clipped(error))
    except ProgramError as error:
        return Evaluation(Outcome.ERROR, feedback=clipped(error))
    except BaseException as error:
        return evaluator_failure(clipped(users_traceback(error)))


def _sandbox_verdict(session: Session, report: Report) -> Evaluation | None:
    if report.breach:
        return _BREACHES[report.breach]
    if session.fault:
        return Evaluation(Outcome.ERROR, feedback=session.fault)
    if session.ended:
        code = report.exit_code
        how = f"exited with status {code}" if code >= 0 else f"was ended by a signal ({signal.strsignal(-code)})"
        return Evaluation(Outcome.ERROR, feedback=f"The program {how} before it answered.")
    return None
