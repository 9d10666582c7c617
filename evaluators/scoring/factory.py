"""Scoring on a pool against chosen opponents, or by a model's test or scorer."""

from collections.abc import Sequence
from dataclasses import replace

from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.registry import kind_of
from skerry.evaluators.requests import Evaluate, Script, WorkerRequest
from skerry.evaluators.scoring.choice import evaluator_for
from skerry.evaluators.scoring.noise import Variation
from skerry.evaluators.worker.others import FAILED_OPPONENT, opponent_failure
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.system.waiting import Wait
from skerry.evolve.types import Evaluation, Owner


class PoolEvaluatorFactory:
    """The ways in which an objective can have a program run."""

    def __init__(self, problem: Problem, settings: Settings, pool: Pool, wait: Wait | None = None) -> None:
        self._problem, self._settings, self._pool, self._wait = problem, settings, pool, wait
        self.variation = Variation()
        self.size, self.takes_opponents = pool.size, "opponents" in pool.functions
        self.runs_scripts = Feature.SCRIPTS in kind_of(problem).supports and problem.filename.endswith(".py")

    def evaluator(self, opponents: Sequence[str] = ()) -> Evaluator:
        return evaluator_for(self._problem, self._settings, self.against(opponents), self.variation, self._wait)

    def against(self, opponents: Sequence[str]) -> Pool:
        """The pool in which programs meet these opponents, or else the seeds."""
        return _Against(self._pool, opponents, self._problem.seeds[0]) if opponents else self._pool

    async def run_script(self, script: str, result: str, source: str) -> Evaluation:
        return await self._pool.run(Script(script, result, source))


class _Against(Pool):
    """A view of a pool in which programs meet these opponents. The seed stands in for one that fails."""

    def __init__(self, pool: Pool, opponents: Sequence[str], seed: str) -> None:
        self._pool, self._opponents, self._seed = pool, opponents, seed
        self.size, self.protections, self.functions = pool.size, pool.protections, pool.functions

    async def __aexit__(self, *_: object) -> None:
        """The pool belongs to whoever opened it."""

    async def run(self, request: WorkerRequest) -> Evaluation:
        return await self._pool.run(request)

    async def evaluate(
        self, source: str, *, start: str | None = None, record: float | None = None, seed: int = 0
    ) -> Evaluation:
        opponents, stand_in, replaced = list(self._opponents), self._seed or source, 0
        while True:
            result = await self.run(Evaluate(source, start, seed, tuple(opponents)))
            if result.owner is not Owner.OPPONENT or opponents[result.metrics[FAILED_OPPONENT]] == stand_in:
                break
            opponents[result.metrics[FAILED_OPPONENT]], replaced = stand_in, replaced + 1
        # Either side's move may have upset the evaluator. A stand-in would let a program dodge a strong opponent so.
        if result.owner is Owner.EVALUATOR and (await self.run(Evaluate(source, start, seed))).score is not None:
            return opponent_failure(f"The evaluator failed, though not against the seeds:\n{result.feedback}")
        return replace(result, metrics={**result.metrics, "opponents_replaced": replaced}) if replaced else result
