"""The interface that the local pool and the Ray pool share."""

from abc import abstractmethod
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from skerry.evaluators.requests import Draw, Evaluate, Holdout, Verify, WorkerRequest
from skerry.evaluators.worker.file_log import Use
from skerry.evaluators.worker.llm import Judge
from skerry.evolve.types import Evaluation, Outcome


class Pool(AbstractAsyncContextManager["Pool"]):
    """A set of workers that score programs. Entering it loads the evaluator and sets the attributes."""

    size: int
    protections: dict[str, bool]
    functions: set[str]  # The optional functions that the evaluator defines, and the extra arguments that it takes.
    judge: Judge | None = None  # This answers the evaluator's `llm`.

    @abstractmethod
    async def run(self, request: WorkerRequest) -> Evaluation:
        """Have some worker serve a request."""

    def take_file_uses(self) -> list[tuple[Use, Path]]:
        """List what the evaluator has done with files since the last call, so that a run can tell if they change."""
        return []

    async def evaluate(
        self, source: str, *, start: str | None = None, record: float | None = None, seed: int = 0
    ) -> Evaluation:
        """Score a program in a fresh sandbox whose random generators start from `seed`.

        `start` is the parent's solution as JSON. `record` is ignored here, and matters only to noisy evaluation.
        """
        return await self.run(Evaluate(source, start, seed))

    async def holdout(self, source: str, *, start: str | None = None) -> Evaluation:
        """Score a program with the evaluator's `holdout` function, whose result the search never sees."""
        return await self.run(Holdout(source, start))

    async def verify(self, solution: str) -> Evaluation:
        """Score a solution, given as JSON, with the evaluator's `verify` function. No candidate's code runs."""
        return await self.run(Verify(solution))

    async def draw(self, solution: str) -> str | None:
        """Return the evaluator's SVG picture of a solution, or None if drawing it failed."""
        result = await self.run(Draw(solution))
        return result.feedback if result.outcome is Outcome.OK else None
