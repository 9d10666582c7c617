"""Reverting changes: each alone, then with those that need it, and then as many as the score can do without."""

import math
import time
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from skerry.evolve.changes.cached_evaluator import CachedEvaluator, Measurement
from skerry.evolve.changes.splitting import Changes

_MAX_PARTNERS = 3
_PAIRS_FOR_A_CHANGE = 2
_UNTRIED = Measurement("untried")

Numbers = frozenset[int]


class Ablation:
    """Measures a winner's changes, while the evaluator has used fewer than `limit` evaluations.

    After the `deadline`, on the monotonic clock, it only tries to do without what it has found idle by then.
    """

    def __init__(
        self, changes: Changes, evaluator: CachedEvaluator, winner: Measurement, limit: int, deadline: float = math.inf
    ) -> None:
        self._changes, self._evaluator, self._winner, self._limit = changes, evaluator, winner, limit
        self._alone: dict[int, Measurement] = {}
        self._together: dict[int, tuple[Numbers, Measurement]] = {}
        self._deadline = deadline
        self._small_gains: Numbers = frozenset()  # Each is lost in the noise, and together they are not.
        self._bar = winner  # what a smaller program must score
        self.reverted: Numbers = frozenset()  # the changes that the smaller program goes without
        self.is_complete = True

    async def run(self) -> None:
        """Take all the measurements. The limit must leave room for one of each change."""
        await self.drop_dead_weight()
        for pair in self._pairs():
            if not pair & self.reverted and await self._drop(pair):
                await self._prune()

    async def drop_dead_weight(self) -> None:
        """Revert what the score can do without, short of looking for changes that cancel each other."""
        for number in self._changes.numbers:
            measured = self._winner if self._changes.looks_idle(number) else await self._measure(frozenset({number}))
            self._alone[number] = measured or _UNTRIED
        idle = (number for number in self._changes.numbers if self._loss(number) <= 0)
        await self._drop_together(frozenset(number for number in idle if not self._changes.shortens(number)))
        await self._prune()
        for number in self._changes.numbers:
            if self._loss(number) == math.inf and number not in self.reverted:
                await self._find_dependents(number)
        await self._prune()

    def describe(self, number: int, gain: float) -> dict[str, Any]:
        """What was found about a change. `gain` is the winner's over the seed, or 0 if that is within noise."""

        def effect(measured: Measurement) -> dict[str, Any]:
            loss = None if measured.score is None else self._evaluator.loss(measured, self._winner)
            share = loss / gain if loss is not None and 0 < gain < math.inf else None
            return {**measured._asdict(), "loss": loss, "share": share}

        group, measured = self._together.get(number, (None, None))
        return self._changes.describe(number) | {
            "verdict": self._verdict(number),
            "kept": number not in self.reverted,
            "without": effect(self._alone[number]),
            "together": {"with": sorted(group - {number}), **effect(measured)} if group and measured else None,
        }

    def _verdict(self, number: int) -> str:
        loss = self._loss(number)
        if loss < 0:
            return "harmful"
        if number in self.reverted:
            return "dead weight"
        if loss:
            return "needed" if loss == math.inf else "gain"
        return "no effect" if self._changes.shortens(number) or not self.is_complete else "redundant"

    def _loss(self, number: int) -> float:
        return self._evaluator.loss(self._alone[number], self._winner)

    async def _measure(self, numbers: Numbers, *, however_late: bool = False) -> Measurement | None:
        if not self._changes.can_revert(numbers):
            return None
        source, has_time = self._changes.without(numbers), however_late or time.monotonic() < self._deadline
        if self._evaluator.knows(source) or (has_time and self._evaluator.used + self._evaluator.tries <= self._limit):
            return await self._evaluator.measure(source)
        self.is_complete = False
        return None

    async def _drop_together(self, idle: Numbers) -> None:
        """If the changes that seem idle pay together, those that account for that stay."""
        measured = await self._measure(idle, however_late=True) if idle else None
        if measured and 0 < (loss := self._evaluator.loss(measured, self._winner)) < math.inf:
            alone = {number: self._evaluator.shortfall(self._alone[number], self._winner) for number in idle}
            self._small_gains = frozenset(number for number in idle if alone[number] > loss / len(idle) / 2)
        await self._drop(idle - self._small_gains)

    async def _drop(self, numbers: Numbers) -> bool:
        """Revert these changes as well, unless that costs score. A fixed bar keeps small losses from adding up."""
        if numbers & self._small_gains or all(map(self._changes.shortens, numbers - self.reverted)):
            return False
        if not (measured := await self._measure(self.reverted | numbers)):
            return False
        if (loss := self._evaluator.loss(measured, self._bar)) <= 0:
            self.reverted, self._bar = self.reverted | numbers, measured if loss else self._bar
        return loss <= 0

    async def _prune(self) -> None:
        """A helper can go only once its caller has gone, so this repeats, from the end of the text."""
        while True:
            before = self.reverted
            for number in reversed(self._changes.numbers):
                is_freed = any(self._changes.relatedness(number, other) for other in self.reverted)
                if self._loss(number) <= 0 or is_freed or self._loss(number) == math.inf:
                    await self._drop(frozenset({number}))
            for group, measured in self._together.values():
                if self._evaluator.loss(measured, self._winner) <= 0:
                    await self._drop(group)
            if before == self.reverted:
                return

    async def _find_dependents(self, number: int) -> None:
        for group in self._groups_around(number):
            if (measured := await self._measure(group)) and measured.score is not None:
                self._together[number] = group, measured
                return

    def _groups_around(self, number: int) -> Iterator[Numbers]:
        """Sets of changes that may run when they are reverted together, the likeliest first."""
        others = sorted(set(self._changes.numbers) - {number}, key=lambda other: abs(other - number))
        related = [other for other in others if self._changes.relatedness(number, other)]
        related.sort(key=lambda other: -self._changes.relatedness(number, other))
        for count in range(1, min(_MAX_PARTNERS, len(related)) + 1):
            yield frozenset({number, *related[:count]})
        group = [number]
        for member in group:  # A change that cannot go alone brings in all that share a name with it.
            if self._loss(member) == math.inf:
                group += [other for other in others if other not in group and self._changes.relatedness(member, other)]
        yield frozenset(group)
        for other in [other for other in others if self._loss(other) == math.inf][:_MAX_PARTNERS]:
            yield frozenset({*group, other})

    def _pairs(self) -> list[Numbers]:
        """Two changes may cancel each other, so that each seems to matter. Related and near ones are the likeliest."""
        kept = [number for number in self._changes.numbers if number not in self.reverted and self._loss(number) > 0]
        pairs = sorted(combinations(kept, 2), key=lambda pair: (-self._changes.relatedness(*pair), pair[1] - pair[0]))
        return list(map(frozenset, pairs[: _PAIRS_FOR_A_CHANGE * len(kept)]))
