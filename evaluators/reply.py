"""What a worker answers, and the evaluations that stand for failures which are not the candidate's."""

from typing import NamedTuple

from skerry.evolve.types import Evaluation, Outcome, Owner

SUSPENDED = "The evaluation was suspended."
PROGRAM_TIMEOUT = "The program ran out of time (limits.seconds)."
EVALUATOR_TIMEOUT = "The evaluator ran out of time (limits.evaluator_seconds)."


class Reply(NamedTuple):
    """The result of one request, and what the pool needs to know about how it came about."""

    result: Evaluation
    interruption: str = ""  # What seemed to disturb the evaluation from outside. The result stands if that recurs.
    retire: bool = False  # The worker must serve no further request.
    files: tuple[str, ...] = ()  # The paths that the evaluator used, each after the character of its Use.


def evaluator_failure(feedback: str) -> Evaluation:
    """Describe a failure of the evaluator: it raised an exception, exited or ran out of time."""
    return Evaluation(Outcome.EVALUATOR_ERROR, feedback=feedback, owner=Owner.EVALUATOR)


def machine_failure(feedback: str) -> Evaluation:
    """Describe a failure that says nothing about the program or the evaluator."""
    return Evaluation(Outcome.EVALUATOR_ERROR, feedback=feedback, owner=Owner.MACHINE)


def interrupted(cause: str) -> Reply:
    """Describe an evaluation that was cut off before it had a result, and whose worker is lost."""
    feedback = f"{cause} That happened each time this program ran."
    return Reply(Evaluation(Outcome.ERROR, feedback=feedback), cause, retire=True)
