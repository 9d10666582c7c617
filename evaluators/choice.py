"""Choosing how the evaluations of a pool become a score."""

from skerry.evaluators.base import Pool
from skerry.evaluators.noise import Repeated
from skerry.evaluators.timing import Timed
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator


def evaluator_for(problem: Problem, settings: Settings, pool: Pool) -> Evaluator:
    """Time programs against the seed if the problem has a benchmark, and otherwise average their scores."""
    if problem.is_timed:
        return Timed(pool, problem.seeds[0], settings.timing, problem.goal)
    return Repeated(pool, settings.noise, problem.goal)
