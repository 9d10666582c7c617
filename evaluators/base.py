"""What every pool of workers offers, wherever its workers are."""

from abc import abstractmethod
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from skerry.evolve.types import Evaluation, Outcome


class Pool(AbstractAsyncContextManager["Pool"]):
    """Entering it loads the evaluator, and sets the attributes."""

    size: int
    protections: dict[str, bool]
    functions: set[str]  # the optional ones that the evaluator defines

    @abstractmethod
    async def run(self, *message: Any) -> Evaluation:
        """Call a method of Runner, given by its name and its arguments, in some worker."""

    @abstractmethod
    async def files_read(self) -> list[Path]:
        """What the evaluator has opened for reading so far."""

    async def evaluate(
        self, source: str, *, start: str | None = None, record: float | None = None, seed: int = 0
    ) -> Evaluation:
        return await self.run("evaluate", source, start, seed)

    async def holdout(self, source: str, *, start: str | None = None) -> Evaluation:
        return await self.run("holdout", source, start)

    async def verify(self, solution: str) -> Evaluation:
        return await self.run("verify", solution)

    async def draw(self, solution: str) -> str | None:
        result = await self.run("draw", solution)
        return result.feedback if result.outcome is Outcome.OK else None
