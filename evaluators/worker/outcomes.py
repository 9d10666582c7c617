"""Naming the outcome of an evaluation, from what the evaluator did and what the sandbox saw."""

import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from skerry.evaluators.reply import EVALUATOR_TIMEOUT, PROGRAM_TIMEOUT, evaluator_failure
from skerry.evaluators.sandbox.session import ProgramError, ProgramOutOfMemory, Session
from skerry.evaluators.sandbox.spec import Report
from skerry.evaluators.scores import clipped, evaluation_of
from skerry.evaluators.worker.loading import users_traceback
from skerry.evaluators.worker.others import OtherSandboxes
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


def outcome_of(
    run: Callable[[], Any], objectives: Mapping[str, str], features: Sequence[str], others: OtherSandboxes
) -> Evaluation:
    """Run an evaluator's function, and turn its result or its exception into an evaluation."""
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


def sandbox_verdict(session: Session, report: Report) -> Evaluation | None:
    """The failure that the sandbox saw, if it saw one."""
    if report.breach:
        return _BREACHES[report.breach]
    if session.fault:
        return Evaluation(Outcome.ERROR, feedback=session.fault)
    if session.ended:
        code = report.exit_code
        how = f"exited with status {code}" if code >= 0 else f"was ended by a signal ({signal.strsignal(-code)})"
        return Evaluation(Outcome.ERROR, feedback=f"The program {how} before it answered.")
    return None
