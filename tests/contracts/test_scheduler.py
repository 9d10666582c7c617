"""What every `Scheduler` does."""

import asyncio
from types import SimpleNamespace

import pytest

from skerry.evolve.search.scheduling import AsTheyCome, ConcurrencyLimits, InOrder

LIMITS = {
    "in order": (InOrder, ConcurrencyLimits(1, 3)),
    "as they come": (AsTheyCome, ConcurrencyLimits(2, 2)),
    "patiently": (AsTheyCome, ConcurrencyLimits(2, 2, is_patient=True)),
}
pytestmark = pytest.mark.parametrize(("kind", "limits"), LIMITS.values(), ids=LIMITS)


class Steps:
    """Has 20 turns, of which the first is slow to score. The group named by `gives_back` returns a turn."""

    def __init__(self, gives_back=None):
        self._left, self._gives_back, self.proposed, self.learned, self.admits = 20, gives_back, 0, [], set()
        self._making = self.most_making = self.most_open = 0

    def propose(self):
        if not self._left:
            return None
        self._left, self.proposed = self._left - 1, self.proposed + 1
        self.most_open = max(self.most_open, self.proposed - len(self.learned))
        return self.proposed

    async def generate(self, turn, tasks, *, admit):
        self._making += 1
        self.most_making = max(self.most_making, self._making)
        await asyncio.sleep(0)
        self._making -= 1
        self._left += turn == self._gives_back
        self.admits.add(admit)
        return SimpleNamespace(number=turn)

    async def conclude(self, group):
        for _ in range(50 if group.number == 1 else 2):
            await asyncio.sleep(0)
        self.learned.append(group.number)


def played(scheduler, steps):
    async def run():
        async with asyncio.TaskGroup() as tasks:
            await scheduler.run(steps, tasks)
            assert len(steps.learned) == steps.proposed

    asyncio.run(run())
    return steps


def test_it_uses_every_request_slot_and_keeps_within_its_limits(kind, limits):
    steps = played(kind(limits), Steps())
    assert sorted(steps.learned) == list(range(1, 21))
    assert steps.most_making == limits.concurrency and 1 < steps.most_open <= limits.open_groups


def test_samples_that_the_last_group_gives_back_are_used(kind, limits):
    assert played(kind(limits), Steps(gives_back=20)).proposed == 21


def test_timing_reaches_the_order_of_admission_only_where_the_run_is_not_reproducible(kind, limits):
    steps = played(scheduler := kind(limits), Steps())
    assert (steps.learned == sorted(steps.learned)) == scheduler.is_reproducible
    assert steps.admits == {not scheduler.is_reproducible}
