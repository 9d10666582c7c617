"""Choosing how the evaluations of a pool become a score."""

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.scoring.noise import AveragedEvaluator, Variation
from skerry.evaluators.scoring.timing import Timed
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.system.waiting import Wait
from skerry.evolve.types import Evaluation, Outcome


def evaluator_for(
    problem: Problem, settings: Settings, pool: Pool, variation: Variation | None = None, wait: Wait | None = None
) -> Evaluator:
    """Time programs against the seed if the problem has a benchmark, and otherwise average their scores."""
    if problem.is_timed:
        return Timed(pool, problem.seeds[0], settings.timing, problem.goal, wait)
    return AveragedEvaluator(pool, settings.noise, problem.goal, variation or Variation())


class Unscored:
    """An evaluator that runs nothing, for showing a prompt where scoring the seed would cost money."""

    def __init__(self, feedback: str) -> None:
        self._feedback = feedback

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        return Evaluation(Outcome.OK, 0.0, feedback=self._feedback)
