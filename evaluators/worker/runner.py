"""One evaluation: run the problem's functions against a sandboxed candidate, and name the outcome."""

import json
import math
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from skerry.evaluators.reply import SUSPENDED, Reply, evaluator_failure, interrupted, machine_failure
from skerry.evaluators.requests import (
    Audit,
    Draw,
    Evaluate,
    Holdout,
    Measure,
    Probe,
    Script,
    TakeProfile,
    Verify,
    WorkerRequest,
)
from skerry.evaluators.sandbox.changes import USUAL_BUDGET
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.session import ProgramError, Session
from skerry.evaluators.sandbox.spec import MEGABYTE, OUTSIDE_SIGNALS, Report
from skerry.evaluators.sandbox.wire import Channel, WireError
from skerry.evaluators.scores import clipped
from skerry.evaluators.worker import measuring, scripts
from skerry.evaluators.worker.in_place import describe_lost
from skerry.evaluators.worker.llm import Llm
from skerry.evaluators.worker.loading import Functions, WorkerSpec, call, users_traceback
from skerry.evaluators.worker.others import OtherSandboxes
from skerry.evaluators.worker.outcomes import outcome_of, sandbox_verdict
from skerry.evaluators.worker.proxy import ProgramProxy, SandboxHandle
from skerry.evaluators.worker.timed_session import TimedSession
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import Invalid
from skerry.evolve.types import Evaluation, Outcome

_MIN_TIMED_SECONDS = 1e-6  # No call into the sandbox is as fast as this.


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
        self._watch_budget: float = 0
        self._seed_session: Session | None = None
        self._report = Report(None, 0, "", suspended=False)  # This is the latest sandbox's.

    def abilities(self) -> set[str]:
        """Name the optional functions that the problem has, and the extra arguments that any of them takes."""
        return self._functions.optional()

    def serve(self, request: WorkerRequest) -> Reply:
        """Serve one request."""
        self._llm.calls, self._opponents = 0, self._spec.opponents
        self._watch_budget = USUAL_BUDGET if isinstance(request, Evaluate) else 0
        match request:
            case Evaluate(source, start, seed, opponents):
                self._opponents = opponents or self._opponents
                return self._evaluate_beside_seed(source, start, seed)
            case Holdout(source, start):
                return self.holdout(source, start)
            case Verify(solution):
                return self.verify(solution)
            case Draw(solution):
                return self.draw(solution)
            case Measure():
                return self.measure(request)
            case Audit():
                return self.audit(request)
            case Script(script, result, source):
                return self.script(script, result, source)
            case Probe():
                return self.probe()
            case TakeProfile():
                return self.profile(request)

    def profile(self, request: TakeProfile) -> Reply:
        """Only a repository's commands can be profiled."""
        return Reply(Evaluation(Outcome.OK))

    def probe(self) -> Reply:
        """An evaluator is its own oracle, so there is nothing to prove. It may miss the seed's changes to arguments."""
        seen, may_run = self._seed_session, not self._spec.driver and "llm" not in self.abilities()
        if may_run and self._spec.opponents and not (seen and (seen.watched_all or seen.lost_changes)):
            self._watch_budget = math.inf
            if (reply := self.evaluate(self._spec.opponents[0], None, 0)).retire:
                return reply._replace(result=Evaluation(Outcome.OK), interruption="")
        changes = self._seed_session.lost_changes.values() if self._seed_session else ()
        return Reply(Evaluation(Outcome.OK, feedback=describe_lost(changes)))

    def audit(self, request: Audit) -> Reply:
        """An evaluator keeps back no check of its own."""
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
        benchmark = self._functions.benchmark
        assert benchmark

        def timed(program: LazyProgram, extras: Mapping[str, Any]) -> float:
            session: TimedSession = extras["session"]
            given = {**extras, "rng": np.random.default_rng(request.seed), "untimed": session.untimed}
            session.restart()
            _reject_if_false(benchmark, call(benchmark, program, given))
            if session.seconds < _MIN_TIMED_SECONDS:
                raise RuntimeError("The benchmark never called the program, so there is nothing to time.")
            return session.seconds

        def run(open_session: measuring.OpenSession) -> Reply:
            reply = self._sandboxed(timed, request.source, None, 0, {}, lazy=True, open_session=open_session)
            return reply._replace(
                result=replace(reply.result, metrics={"peak_mb": self._report.peak_memory / MEGABYTE})
            )

        return measuring.measure(run, self._clock, caching=self._spec.caching)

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
        return Reply(outcome_of(lambda: call(verify, json.loads(solution), extras), {}, (), self._others))

    def draw(self, solution: str) -> Reply:
        """Draw a solution given as JSON, and return the SVG text as the evaluation's feedback."""
        draw = self._functions.draw
        assert draw
        try:
            picture = str(call(draw, json.loads(solution), {"parameters": self._spec.parameters}))
        except BaseException as error:
            return Reply(evaluator_failure(users_traceback(error)))
        return Reply(Evaluation(Outcome.OK, feedback=picture))

    def _evaluate_beside_seed(self, source: str, start: str | None, seed: int) -> Reply:
        """Another engine's evaluator may expect an exception. Only the seed can show that, once in each worker."""
        reply = self.evaluate(source, start, seed)
        if reply.retire or not getattr(self._functions.evaluate, "wants_seed", False):
            return reply
        of_seed = self.evaluate(self._spec.opponents[0], None, seed)
        return of_seed if of_seed.retire else self.evaluate(source, start, seed)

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
        open_session: measuring.OpenSession = Session,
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
            session = open_session(self._control, timer, spec.result_limit)
            failure = session.request("install", {**files, **spec.driver}, self._watch_budget)
        except OSError as error:
            failure = error.strerror
        except (ProgramError, WireError) as error:
            if not session.ended:
                return Reply(Evaluation(Outcome.ERROR, feedback=clipped(error)), retire=True)
            failure = "its process ended"
        if failure:
            return Reply(machine_failure(f"The sandbox could not be set up: {failure}."), retire=True)

        if self._watch_budget and source in spec.opponents[:1]:
            self._seed_session = session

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

        return self._finished(session, outcome_of(run, objectives, spec.features, self._others), began)

    def _finished(self, session: Session, result: Evaluation, began: float) -> Reply:
        try:
            report = self._report = session.finish()
            self._others.finish()
        except (EOFError, OSError):
            return interrupted("The sandbox's fork server was killed.")
        # What the sandbox saw stands even if the evaluator caught the exception and returned a score.
        result = sandbox_verdict(session, report) or result
        output = f"\nOutput:\n{report.output.strip()}" if report.output.strip() else ""
        # Many programs use an argument as room to work in, so a change matters only if it may be the call's result.
        lost = [
            one for one in session.lost_changes.values() if one.was_only_effect or result.outcome is Outcome.INVALID
        ]
        feedback = "\n".join(filter(None, [result.feedback, describe_lost(lost)])) + output
        result = replace(result, feedback=feedback.strip(), seconds=time.perf_counter() - began)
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
