"""The one place that tells the kinds of problem apart."""

from skerry.evaluators.foreign.kind import ForeignKind
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.kinds import ProblemKind
from skerry.evaluators.native.kind import NativeKind
from skerry.evaluators.repository.changes.kind import ChangeKind, ChangeProblem
from skerry.evaluators.repository.kind import RepositoryKind
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evolve.problem import Problem


def kind_of(problem: Problem) -> ProblemKind:
    """Give the kind that serves a problem."""
    match problem:
        case ChangeProblem():
            return ChangeKind(problem)
        case RepositoryProblem():
            return RepositoryKind(problem)
        case ForeignProblem():
            return ForeignKind(problem)
    return NativeKind(problem)
