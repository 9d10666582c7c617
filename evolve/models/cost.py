"""Tokens and cost for each model, and the cap on their sum."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from skerry.evolve.errors import BudgetSpent
from skerry.evolve.types import Usage, total_usage


@dataclass
class Bill:
    """What one request is charged. It starts as the most that the request can cost."""

    usage: Usage


class CostTracker:
    """Adds up what each model has used, stores the totals, and holds requests to the cap.

    `save` is given a model, its totals, and the most that its requests in flight can cost.
    """

    def __init__(
        self, earlier: Mapping[str, Usage], save: Callable[[str, Usage, float], None], cap: float | None
    ) -> None:
        self.usage, self.cap = dict(earlier), cap
        self._save = save
        self._reserved: defaultdict[str, list[float]] = defaultdict(list)
        self._released = asyncio.Event()

    def record(self, model: str, usage: Usage) -> None:
        """Add one call's usage to a model's totals."""
        self.usage[model] = total_usage([self.usage.get(model, Usage()), usage])
        self._save(model, self.usage[model], 0 if self.cap is None else sum(self._reserved[model]))

    @asynccontextmanager
    async def reserving(self, model: str, worst_cost: float) -> AsyncIterator[Bill]:
        """Let a request start only if the cap holds when it, and all in flight, cost the most that they can.

        The bill is recorded however the block ends. The reserve is stored first, so that a kill cannot lose it.
        """
        while self._over_cap(worst_cost):
            if not any(self._reserved.values()):
                raise BudgetSpent
            self._released.clear()
            await self._released.wait()
        if self.cap is not None:
            self._save(model, self.usage.get(model, Usage()), sum(self._reserved[model]) + worst_cost)
        self._reserved[model].append(worst_cost)
        bill = Bill(Usage(calls=1, cost=worst_cost))
        try:
            yield bill
        finally:
            self._reserved[model].remove(worst_cost)
            self._released.set()
            self.record(model, bill.usage)

    def _over_cap(self, further: float) -> bool:
        if self.cap is None:
            return False
        reserved = sum(map(sum, self._reserved.values()))
        return sum(usage.cost for usage in self.usage.values()) + reserved + further > self.cap
