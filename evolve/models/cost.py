"""Tokens and cost for each model, and the cap on their sum."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from skerry.evolve.errors import BudgetSpent
from skerry.evolve.types import Usage, total_usage


class CostTracker:
    """Adds up what each model has used, stores the totals, and holds requests to the cap."""

    def __init__(self, earlier: Mapping[str, Usage], save: Callable[[str, Usage], None], cap: float | None) -> None:
        self.usage, self.cap = dict(earlier), cap
        self._save = save
        self._reserved: list[float] = []
        self._released = asyncio.Event()

    def record(self, model: str, usage: Usage) -> None:
        """Add one call's usage to a model's totals."""
        self.usage[model] = total_usage([self.usage.get(model, Usage()), usage])
        self._save(model, self.usage[model])

    @asynccontextmanager
    async def reserving(self, model: str, worst_cost: float) -> AsyncIterator[Callable[[], None]]:
        """A request starts only if the cap holds when it, and all in flight, cost the most that they can.

        It calls the function that this gives it when an answer is lost, since that may still be billed.
        """

        def lost() -> None:
            self.record(model, Usage(calls=1, cost=worst_cost))
            if self._over_cap(0):
                raise BudgetSpent

        while self._over_cap(worst_cost):
            if not self._reserved:
                raise BudgetSpent
            self._released.clear()
            await self._released.wait()
        self._reserved.append(worst_cost)
        try:
            yield lost
        finally:
            self._reserved.remove(worst_cost)
            self._released.set()

    def _over_cap(self, further: float) -> bool:
        if self.cap is None:
            return False
        return sum(usage.cost for usage in self.usage.values()) + sum(self._reserved) + further > self.cap
