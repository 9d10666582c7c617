"""The hints and programs that a user gives to a run, live or between resumes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from skerry.evolve.code.replies import apply_source
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.store import inbox
from skerry.evolve.types import Attempt, Child, Proposal

ADDED = "added"
_POLL_SECONDS = 0.5


class Steering:
    """Reads the run's inbox. `finish` takes a stored attempt to its outcome, as a group of its own."""

    def __init__(self, pipeline: Pipeline, finish: Callable[[Attempt], Awaitable[Attempt]]) -> None:
        self._pipeline, self._state, self._finish = pipeline, pipeline.state, finish

    def child_of(self, source: str) -> tuple[Proposal, Child]:
        """A program of the user's own as a child of the seed, whose frozen text it must keep. It is not a sample."""
        store, number = self._state.store, self._state.next_proposal()
        parents, frame = ((seed,), seed.source) if (seed := store.seed()) else ((), "")
        proposal = Proposal(ADDED, number % self._state.islands, parents, sampled=False, number=number)
        return proposal, Child(partial(apply_source, frame, source, main=store.record.problem.filename))

    async def read_inbox(self) -> None:
        """Take the hints and the programs that other processes have left for the run."""
        received = []
        for message in inbox.messages(self._state.store.folder, "hint", "program"):
            if message.kind == "hint":
                self._state.add_hint(message.text)
            else:
                proposal, child = self.child_of(message.text)
                received += await self._pipeline.receive(proposal, [child])
            message.path.unlink(missing_ok=True)
        for attempt in received:
            if (attempt := await self._finish(attempt)).outcome:
                result = attempt.feedback if attempt.score is None else f"it scores {attempt.score:.10g}"
                self._state.observer.say(f"The added program is attempt {attempt.id} ({attempt.outcome}): {result}")

    async def watch_inbox(self, ended: asyncio.Event) -> None:
        """Read the inbox every so often, and once more when the search has ended."""
        while not ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), _POLL_SECONDS)
            await self.read_inbox()
