"""Timing one run of an evaluator's benchmark."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from skerry.evaluators.reply import Reply
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.session import Session
from skerry.evaluators.worker.rehearsal import Rehearsal
from skerry.evaluators.worker.repeats import Function, Repeats
from skerry.evaluators.worker.timed_session import TimedSession

OpenSession = Callable[..., Session]


def measure(run: Callable[[OpenSession], Reply], clock: ProgramClock, *, caching: bool) -> Reply:
    """Have `run` time the benchmark in a session. Without `caching`, no time is saved by remembering a call."""
    sessions: list[Any] = []  # This holds the latest run's.

    def run_in(kind: OpenSession) -> Reply:
        def open_session(*arguments: Any) -> Session:
            sessions[:] = [session := kind(clock, *arguments)]
            return session

        return run(open_session)

    reply = run_in(TimedSession)
    if caching or (seconds := reply.result.score) is None or not (repeats := Repeats(sessions[0].log)).weights:
        return reply
    wanted = {repeats.log[index].function for index in repeats.weights}
    costs: dict[Function, float] = {}
    for warms_up in (True, False):  # A small call may upset a program that has a state.
        rehearsed = run_in(partial(Rehearsal, repeats, warms_up))
        if rehearsed.retire:
            return rehearsed
        reply = reply._replace(interruption=reply.interruption or rehearsed.interruption)
        costs = sessions[0].costs() | costs
        if costs.keys() == wanted:
            break
    return reply._replace(result=replace(reply.result, score=seconds + repeats.correction(costs)))
