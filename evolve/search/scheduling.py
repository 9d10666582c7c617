"""When each group is made and admitted: one at a time for a run that repeats exactly, or as the results come."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from skerry.evolve.search.pipeline import OpenGroup
from skerry.evolve.search.proposer import Turn

_MIN_AHEAD = 4


@dataclass(frozen=True)
class ConcurrencyLimits:
    """How much happens at once: groups being made, evaluations, and the attempts of the smallest usual group."""

    concurrency: int
    workers: int
    group_size: int = 1
    is_patient: bool = False  # Samples are few, so a prompt waits for the results that are on their way.

    @property
    def open_groups(self) -> int:
        """Enough groups to keep every request slot and worker busy, and no more, since waiting groups grow stale."""
        evaluating = math.ceil(self.workers / self.group_size)
        groups = evaluating if self.concurrency == 1 else self.concurrency + 2 * evaluating
        # Programs are timed one at a time, so more workers must not draw every prompt from the seed.
        return min(groups, max(self.concurrency, _MIN_AHEAD)) if self.is_patient else groups


class Steps(Protocol):
    """The three steps of a group, whose timing a scheduler decides."""

    def propose(self) -> Turn | None:
        """The next turn, whose samples are then spoken for. It is None when there is nothing to ask for."""

    async def generate(self, turn: Turn, tasks: asyncio.TaskGroup, *, admit: bool) -> OpenGroup:
        """Make the children, whose evaluations go on in `tasks`. With `admit`, each takes effect when it is scored."""

    async def conclude(self, group: OpenGroup) -> None:
        """Wait for the group's outcomes, admit those that wait, and let the methods and the learner have them."""


class Scheduler(Protocol):
    """Takes groups through their steps, until there is nothing to propose and none is open."""

    is_reproducible: bool  # Attempts are admitted in the order of their ids.
    request_slots: asyncio.Semaphore  # A method's question to the model takes one of these too.

    async def run(self, steps: Steps, tasks: asyncio.TaskGroup) -> None:
        """Return when the last group has been learned from."""


def scheduler_for(limits: ConcurrencyLimits) -> Scheduler:
    """A run with one request at a time is reproducible."""
    return InOrder(limits) if limits.concurrency == 1 else AsTheyCome(limits)


class InOrder:
    """Groups are made one at a time and admitted in order, so that timing cannot change the run."""

    is_reproducible = True

    def __init__(self, limits: ConcurrencyLimits) -> None:
        self._limits, self.request_slots = limits, asyncio.Semaphore(1)

    async def run(self, steps: Steps, tasks: asyncio.TaskGroup) -> None:
        groups: deque[OpenGroup] = deque()
        while True:
            while len(groups) < self._limits.open_groups and (turn := steps.propose()):
                groups.append(await steps.generate(turn, tasks, admit=False))
            if not groups:
                return
            await steps.conclude(groups.popleft())


class AsTheyCome:
    """A slow reply or evaluation holds up only its own slot."""

    is_reproducible = False

    def __init__(self, limits: ConcurrencyLimits) -> None:
        self._is_patient = limits.is_patient
        self.request_slots = asyncio.Semaphore(limits.concurrency)
        self._group_slots = asyncio.Semaphore(limits.open_groups)
        self._being_scored, self._one_is_scored = 0, asyncio.Event()

    async def run(self, steps: Steps, tasks: asyncio.TaskGroup) -> None:
        running: set[asyncio.Task[None]] = set()
        while True:
            await self._wait_for_room()
            if turn := steps.propose():
                running.add(task := tasks.create_task(self._see_through(turn, steps, tasks)))
                task.add_done_callback(running.discard)
                continue
            self.request_slots.release()
            self._group_slots.release()
            if not running:
                return
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)  # A group may give samples back.

    async def _wait_for_room(self) -> None:
        await self._group_slots.acquire()
        await self.request_slots.acquire()
        while self._is_patient and self._being_scored:
            self._one_is_scored.clear()
            await self._one_is_scored.wait()

    async def _see_through(self, turn: Turn, steps: Steps, tasks: asyncio.TaskGroup) -> None:
        group = await steps.generate(turn, tasks, admit=True)
        self._being_scored += 1
        self.request_slots.release()
        await steps.conclude(group)
        self._being_scored -= 1
        self._one_is_scored.set()
        self._group_slots.release()
