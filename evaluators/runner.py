"""One evaluation: run the problem's functions against a sandboxed candidate, and name the outcome."""

import json
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from skerry.evaluators.llm import Llm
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

_MIN_TIMED_SECONDS = 1e-6  # No call into the sandbox is as fast as this.
_BREACHES = {
    "seconds": Evaluation(Outcome.TIMEOUT, feedback=PROGRAM_TIMEOUT),
    "evaluator_seconds": evaluator_failure(EVALUATOR_TIMEOUT),
    "memory_mb": Evaluation(Outcome.MEMORY, feedback="The program used too much memory (limits.memory_mb)."),
    "processes": Evaluation(
        Outcome.ERROR, feedback="The program started too many processes or threads (limits.processes)."
    ),
    "scratch_mb": Evaluation(Outcome.ERROR, feedback="The program filled its scratch folder (limits.scratch_mb)."),
}


class LazyProgram:
    """A program that is loaded when the evaluator first uses it."""

    def __init__(self, session: Session, main: str, seed: int) -> None:
        self.__load = cache(lambda: ProgramProxy(session, session.request("load", main, seed)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__load(), name)


Scoring = Callable[[Any, Mapping[str, Any]], Any]


class Runner:
    """The part of a worker that serves a pool's requests, and turns every failure into a Reply."""

    def __init__(self, spec: WorkerSpec, functions: Functions, control: Channel, clock: ProgramClock, llm: Llm) -> None:
        self._spec, self._functions, self._control, self._clock, self._llm = spec, functions, control, clock, llm

    def serve(self, method: str, *arguments: Any) -> Reply:
        """Serve a request, which is the name of a method and its arguments."""
        self._llm.calls = 0
        reply: Reply = getattr(self, method)(*arguments)
        return reply

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        """Run the stages and then `evaluate` on one sandboxed candidate. A stage that returns False rejects it."""
        evaluate = self._functions.evaluate

        def staged(program: ProgramProxy, extras: Mapping[str, Any]) -> Any:
            for stage in self._functions.stages:
                _reject_if_false(stage, call(stage, program, extras))
            result = call(evaluate, program, extras) if evaluate else None
            if not self._spec.has_own_score:
                return result
            _reject_if_false(evaluate, result)
            return {"score": 0, **result} if isinstance(result, Mapping) else 0

        return self._sandboxed(staged, source, start, seed, self._spec.objectives)

    def measure(self, source: str, seed: int) -> Reply:
        """Run the evaluator's benchmark in a sandbox of its own. The score is the program's time, loading included."""
        benchmark, began = self._functions.benchmark, 0.0
        assert benchmark

        def waited() -> float:
            return self._clock.read(time.monotonic())

        @contextmanager
        def untimed() -> Iterator[None]:
            nonlocal began
            before = waited()
            try:
                yield
            finally:
                began += waited() - before

        def timed(program: LazyProgram, extras: Mapping[str, Any]) -> float:
            nonlocal began
            given, began = {**extras, "rng": np.random.default_rng(seed), "untimed": untimed}, waited()
            _reject_if_false(benchmark, call(benchmark, program, given))
            if (seconds := waited() - began) < _MIN_TIMED_SECONDS:
                raise RuntimeError("The benchmark never called the program, so there is nothing to time.")
            return seconds

        return self._sandboxed(timed, source, None, 0, {}, lazy=True)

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
        score: Scoring,
        source: str,
        start: str | None,
        seed: int,
        objectives: Mapping[str, str],
        *,
        lazy: bool = False,
    ) -> Reply:
        began, spec = time.perf_counter(), self._spec
        files = split_files(source, spec.filename)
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
            program = LazyProgram(session, spec.filename, seed) if lazy else self._program(session, seed)
            extras: dict[str, Any] = {
                "sandbox": SandboxHandle(session, files, spec.result_limit),
                "parameters": spec.parameters,
            }
            extras |= {"start": None if start is None else json.loads(start), "source": source, "llm": self._llm}
            return score(program, extras if spec.filename.endswith(".py") else extras | {"text": source})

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

    def _program(self, session: Session, seed: int) -> ProgramProxy | LazyProgram:
        return ProgramProxy(session, session.request("load", next(iter(self._spec.driver), self._spec.filename), seed))


def _reject_if_false(function: object, verdict: object) -> None:
    if isinstance(verdict, bool | np.bool_) and not verdict:
        raise Invalid(f"rejected by {getattr(function, '__name__', 'a stage')}")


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
