"""Tokens and cost for each model, and the cap on their sum."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from skerry.evolve.errors import BudgetSpent, dollars
from skerry.evolve.store.ledger import Account, Books, Ledger
from skerry.evolve.usage import Usage, total_usage

_POLL_SECONDS = 0.25  # Another process cannot signal that it has released its reserve.


@dataclass
class Bill:
    """What one request is charged. It starts as the most that the request can cost."""

    usage: Usage


class CostTracker:
    """Adds up what each model has used, stores the totals, and holds requests to the cap.

    `save` is given a model, its totals, and the most that its requests in flight can cost. The cap also counts the
    other accounts of the ledger. This tracker's own is the run's, unless it is for another `spender`.
    """

    def __init__(
        self,
        earlier: Mapping[str, Usage],
        save: Callable[[str, Usage, float], None],
        cap: float | None,
        ledger: Ledger | None = None,
        spender: str | None = None,
    ) -> None:
        self.usage, self.cap = dict(earlier), cap
        self._save, self._ledger = save, ledger or Ledger()
        self._account = f"{self._ledger.run}/{spender}" if spender else self._ledger.run
        self.markups = self._ledger.read().markups
        self._reserved: defaultdict[str, list[float]] = defaultdict(list)
        self._released = asyncio.Event()
        self._has_announced = False
        if self.spent:
            self._publish()

    @property
    def spent(self) -> float:
        """What this tracker's own requests have cost."""
        return sum(usage.cost for usage in self.usage.values())

    def announce(self, say: Callable[[str], None]) -> None:
        """Tell the user of the cap, the first time that something is found to cost money."""
        if not self._has_announced:
            self._has_announced = True
            others = self._others(self._ledger.read())
            say(describe_cap(self.cap, self.spent + sum(one.spent for one in others)))

    def set_markup(self, model: str, markup: float) -> None:
        """Remember that a model's bills can be this many times its price, also for later processes."""
        with self._ledger.editing() as books:
            self.markups[model] = books.markups[model] = markup

    def record(self, model: str, usage: Usage) -> None:
        """Add one call's usage to a model's totals."""
        self.usage[model] = total_usage([self.usage.get(model, Usage()), usage])
        self._save(model, self.usage[model], sum(self._reserved[model]))

    @asynccontextmanager
    async def reserving(self, model: str, worst_cost: Callable[[], float] | None) -> AsyncIterator[Bill]:
        """Let a request start only if the cap holds when it, and all in flight, cost the most that they can.

        `worst_cost` is asked again after each wait, and is None for a free request. The bill is recorded however the
        block ends. The reserve is stored first, so that a kill cannot lose it.
        """
        reserve = await self._wait_for_room(model, worst_cost, self.cap) if worst_cost and self.cap is not None else 0
        bill = Bill(Usage())
        self._reserved[model].append(reserve)
        try:
            if reserve:
                self._save(model, self.usage.get(model, Usage()), sum(self._reserved[model]))
            bill.usage = Usage(calls=1, cost=worst_cost() if worst_cost else 0)
            yield bill
        finally:
            self._reserved[model].remove(reserve)
            self._released.set()
            self.record(model, bill.usage)
            if reserve or bill.usage.cost:
                self._publish()

    async def _wait_for_room(self, model: str, worst_cost: Callable[[], float], cap: float) -> float:
        while True:
            reserve = worst_cost()
            with self._ledger.editing() as books:
                others = self._others(books)
                committed = self.spent + self._own_reserve + sum(one.spent + one.reserved for one in others)
                if committed + reserve <= cap:
                    books.accounts[self._account] = Account.of_this_process(self.spent, self._own_reserve + reserve)
                    return reserve
            if not (self._own_reserve or self._reserved[model] or any(one.is_in_flight for one in others)):
                raise BudgetSpent(committed, reserve, cap)
            self._released.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._released.wait(), _POLL_SECONDS)

    @property
    def _own_reserve(self) -> float:
        return sum(map(sum, self._reserved.values()))

    def _others(self, books: Books) -> list[Account]:
        return [account for name, account in books.accounts.items() if name != self._account]

    def _publish(self) -> None:
        with self._ledger.editing() as books:
            books.accounts[self._account] = Account.of_this_process(self.spent, self._own_reserve)


def describe_cap(cap: float | None, spent: float = 0) -> str:
    """The sentence with which a command that costs money begins."""
    if cap is None:
        return "Cost cap: none, because stop.cost is inf."
    so_far = f", of which {dollars(spent)} is spent" if spent else ""
    return f"Cost cap: {dollars(cap)}{so_far}. --set stop.cost=DOLLARS changes it."
