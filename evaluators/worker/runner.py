"""One evaluation: run the problem's functions against a sandboxed candidate, and name the outcome."""

import json
import signal
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from skerry.evaluators.reply import (
    EVALUATOR_TIMEOUT,
    PROGRAM_TIMEOUT,
    SUSPENDED,
    Reply,
    evaluator_failure,
    interrupted,
    machine_failure,
)
from skerry.evaluators.requests import Draw, Evaluate, Holdout, Measure, Probe, Script, Verify, WorkerRequest
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.session import ProgramError, ProgramOutOfMemory, Session
from skerry.evaluators.sandbox.spec import OUTSIDE_SIGNALS, Report
from skerry.evaluators.sandbox.wire import Channel, WireError
from skerry.evaluators.scores import clipped, evaluation_of
from skerry.evaluators.worker import scripts
from skerry.evaluators.worker.llm import Llm
from skerry.evaluators.worker.loading import Functions, WorkerSpec, call, users_traceback
from skerry.evaluators.worker.others import OtherSandboxes
from skerry.evaluators.worker.proxy import ProgramProxy, SandboxHandle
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

    def __init__(self, load: Callable[[], ProgramProxy]) -> None:
        self.__load = cache(load)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__load(), name)


Scoring = Callable[[Any, Mapping[str, Any]], Any]


class Runner:
    """The part of a worker that serves a pool's requests, and turns every failure into a Reply."""

    def __init__(
        self,
        spec: WorkerSpec,
        functions: Functions,
        control: Channel,
        clock: ProgramClock,
        llm: Llm,
        others: OtherSandboxes,
    ) -> None:
        self._spec, self._functions, self._control, self._clock, self._llm = spec, functions, control, clock, llm
        self._others, self._has_opponents = others, "opponents" in functions.optional()
        self._opponents: Sequence[str] = ()

    def abilities(self) -> set[str]:
        """Name the optional functions that the problem has, and the extra arguments that any of them takes."""
        return self._functions.optional()

    def serve(self, request: WorkerRequest) -> Reply:
        """Serve one request."""
        self._llm.calls, self._opponents = 0, self._spec.opponents
        match request:
            case Evaluate(source, start, seed, opponents):
                self._opponents = opponents or self._opponents
                return self.evaluate(source, start, seed)
            case Holdout(source, start):
                return self.holdout(source, start)
            case Verify(solution):
                return self.verify(solution)
            case Draw(solution):
                return self.draw(solution)
            case Measure():
                return self.measure(request)
            case Script(script, result, source):
                return self.script(script, result, source)
            case Probe():
                return self.probe()

    def probe(self) -> Reply:
        """An evaluator is its own oracle, so there is nothing to prove."""
        return Reply(Evaluation(Outcome.OK))

    def script(self, script: str, result: str, source: str) -> Reply:
        """Run a model's test or scorer on a program, each in a sandbox of its own. The evaluator takes no part."""

        def score(_: object, extras: Mapping[str, Any]) -> Any:
            return scripts.run(script, result, self._others.sessions[0], extras["session"], self._spec)

        return self._sandboxed(score, source, None, 0, {}, lazy=True, script=True)

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        """Run the stages and then `evaluate` on one sandboxed candidate. A stage that returns False rejects it."""
        evaluate = self._functions.evaluate

        def staged(program: ProgramProxy, extras: Mapping[str, Any]) -> Any:
            for stage in self._functions.stages:
                _reject_if_false(stage, call(stage, program, extras))
            result = call(evaluate, program, extras) if evaluate else None
            if not self._spec.score_is_measured:
                return result
            _reject_if_false(evaluate, result)
            return {"score": 0, **result} if isinstance(result, Mapping) else 0

        return self._sandboxed(staged, source, start, seed, self._spec.objectives)

    def measure(self, request: Measure) -> Reply:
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
            given, began = {**extras, "rng": np.random.default_rng(request.seed), "untimed": untimed}, waited()
            _reject_if_false(benchmark, call(benchmark, program, given))
            if (seconds := waited() - began) < _MIN_TIMED_SECONDS:
                raise RuntimeError("The benchmark never called the program, so there is nothing to time.")
            return seconds

        return self._sandboxed(timed, request.source, None, 0, {}, lazy=True)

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
        return Reply(_outcome_of(lambda: call(verify, json.loads(solution), extras), {}, (), self._others))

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
        script: bool = False,
    ) -> Reply:
        began, spec = time.perf_counter(), self._spec
        files = split_files(source, spec.filename)
        # Until a problem without a seed has a champion, a program plays a copy of itself.
        opponents = (self._opponents or [source]) if self._has_opponents and not script else []
        others = {f"Opponent {number}": split_files(one, spec.filename) for number, one in enumerate(opponents, 1)}
        others |= {"The model's test or scorer": scripts.driver_files()} if script else {}
        try:
            if others:
                self._others.open(others)
            timer = self._others.candidates_timer if others else self._clock
            self._clock.count_sandbox()
            session = Session(self._control, timer, spec.result_limit)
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
            program = (
                LazyProgram(partial(self._load, session, spec.filename, seed)) if lazy else self._program(session, seed)
            )
            extras: dict[str, Any] = {
                "sandbox": SandboxHandle(session, files, spec.result_limit),
                "parameters": spec.parameters,
            }
            extras |= {"start": None if start is None else json.loads(start), "source": source, "llm": self._llm}
            extras |= {"session": session, "opponents": list(map(partial(self._opponent, seed), count(), opponents))}
            return score(program, extras if spec.filename.endswith(".py") else extras | {"text": source})

        return self._finished(session, _outcome_of(run, objectives, spec.features, self._others), began)

    def _finished(self, session: Session, result: Evaluation, began: float) -> Reply:
        try:
            report = session.finish()
            self._others.finish()
        except (EOFError, OSError):
            return interrupted("The sandbox's fork server was killed.")
        # What the sandbox saw stands even if the evaluator caught the exception and returned a score.
        result = _sandbox_verdict(session, report) or result
        output = f"\nOutput:\n{report.output.strip()}" if report.output.strip() else ""
        result = replace(result, feedback=(result.feedback + output).strip(), seconds=time.perf_counter() - began)
        if session.ended and not report.breach and -report.exit_code in OUTSIDE_SIGNALS:
            return Reply(result, "The program's process was killed.")
        return Reply(result, SUSPENDED if report.suspended else "")

    def _opponent(self, seed: int, index: int, source: str) -> LazyProgram | SandboxHandle:
        spec, session = self._spec, self._others.sessions[index]
        if not spec.filename.endswith(".py"):
            return SandboxHandle(session, split_files(source, spec.filename), spec.result_limit)
        # With the candidate's random seed, the candidate could foresee the opponent's draws.
        own_seed = zlib.crc32(f"{seed}/{index}/{source}".encode())
        return LazyProgram(partial(self._load, session, spec.filename, own_seed))

    def _program(self, session: Session, seed: int) -> ProgramProxy | LazyProgram:
        return self._load(session, next(iter(self._spec.driver), self._spec.filename), seed)

    def _load(self, session: Session, main: str, seed: int) -> ProgramProxy:
        return ProgramProxy(session, session.request("load", main, seed), self._spec.seeds)


def _reject_if_false(function: object, verdict: object) -> None:
    if isinstance(verdict, bool | np.bool_) and not verdict:
        raise Invalid(f"rejected by {getattr(function, '__name__', 'a stage')}")


def _outcome_of(
    run: Callable[[], Any], objectives: Mapping[str, str], features: Sequence[str], others: OtherSandboxes
) -> Evaluation:
    try:
        return evaluation_of(run(), objectives, features)
    except BaseException as error:
        return others.failure(error) or _failure_of(error)


def _failure_of(error: BaseException) -> Evaluation:
    match error:
        case Invalid():
            return Evaluation(Outcome.INVALID, feedback=clipped(error))
        case ProgramOutOfMemory():
            return Evaluation(Outcome.MEMORY, feedback=clipped(error))
        case ProgramError():
            return Evaluation(Outcome.ERROR, feedback=clipped(error))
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
