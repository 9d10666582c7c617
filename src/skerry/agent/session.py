"""One run of the agent's command, from its parent to the attempts that it leaves."""

import asyncio
import math
import time
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path

from anyio import to_thread

from skerry.agent import texts
from skerry.agent.notes import Notes
from skerry.agent.process import AgentProcess
from skerry.agent.workspace import NOTES, TASK, Workspace
from skerry.evolve.errors import NoEdit, SkerryError
from skerry.evolve.gains import GainScale
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.protocols import Group
from skerry.evolve.store.summaries import attempt_details
from skerry.evolve.types import Attempt, Child, Completion, Evaluation, Outcome, Owner, Proposal

_POLL_SECONDS = 0.05
_QUOTED_CHARACTERS = 1000


class Yield(Enum):
    """What a session has made."""

    NOTHING = auto()  # It made no new program, or it failed and none of them scores.
    FAILURES = auto()  # It ended well, but none of its new programs scores.
    SCORE = auto()


class Session:
    """Runs the command, scores what it asks to have scored, and hands in what it leaves."""

    def __init__(
        self,
        parts: OperatorParts,
        notes: Notes,
        proposal: Proposal,
        group: Group,
        process: AgentProcess,
        gains: GainScale,
    ) -> None:
        self._settings, self._store, self._filename = parts.settings.agent, parts.store, parts.problem.filename
        self._notes, self._proposal, self._group, self._process = notes, proposal, group, process
        parent = next(iter(proposal.parents), None)
        self._parent = parent.source if parent else ""
        self._workspace = Workspace(process.folder, self._parent, self._filename)
        self._own_notes = dict(notes.texts)
        self._scored: dict[str, int] = {}  # the attempt that each source became
        self._results = {parent.source: parent.id} if parent else {}  # the attempt that has each source's result
        self._best, self._since_best = parent.fitness if parent else -math.inf, 0
        self._gains, self._began = gains, time.monotonic()
        self.status: int | None = None

    @property
    def ending(self) -> str:
        """How the command ended, and the end of its output."""
        output = self._process.transcript.strip()[-_QUOTED_CHARACTERS:]
        how = f"was stopped after {self._settings.seconds:g} seconds"
        how = how if self.status is None else f"ended with status {self.status}"
        return f"the agent {how}. " + (f"Its output ends:\n{output}" if output else "It printed nothing.")

    async def run(self, repository: Path | None, check: Callable[[], None]) -> Completion:
        """Run the command to its end, with `check` before each evaluation. Returns the transcript, cost and time."""
        files = texts.attempt_files(self._store, self._settings.attempts, self._filename)
        files |= {f"{NOTES}/{name}": text for name, text in self._own_notes.items()}
        try:
            await to_thread.run_sync(self._workspace.fill, repository, files | {TASK: self._proposal.prompt.user})
        except OSError as error:
            raise SkerryError(f"Cannot fill the agent's folder: {error}.") from None
        running = asyncio.create_task(self._process.run(str(self._settings.command), self._settings.seconds))
        try:
            while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
                for request in self._workspace.requests():
                    check()
                    self._workspace.answer(request, "" if running.done() else await self._evaluate())
            self.status = running.result()
        finally:
            running.cancel()
            self._save_notes()
            for id in self._scored.values():
                self._store.set_reply(id, Completion(self._process.transcript))
        reported = self._workspace.reported_cost()
        cost = (self._settings.cost or 0) if reported is None else reported
        return Completion(self._process.transcript, cost=cost, seconds=time.monotonic() - self._began)

    async def hand_in(self, reply: Completion) -> Yield:
        """Hand in what the agent left, unless it has had that scored."""
        left: str | Evaluation
        try:
            left = await self._program()
        except NoEdit as error:
            left = self._rejection(error)
        if self._scored and (not isinstance(left, str) or left in self._scored):
            self._store.set_reply(max(self._scored.values()), reply)
        else:
            await self._group.submit([Child(left, reply)])
        attempts = await self._group.finished()
        new = [attempt for attempt in attempts if attempt.source and attempt.outcome is not Outcome.DUPLICATE]
        if any(attempt.score is not None for attempt in new):
            return Yield.SCORE
        is_unscored = not attempts  # The run is ending, and a resume will score it.
        return Yield.FAILURES if self.status == 0 and (new or is_unscored) else Yield.NOTHING

    def _rejection(self, error: NoEdit) -> Evaluation:
        if self.status == 0:
            return Evaluation(Outcome.NO_EDIT, feedback=str(error))
        outcome = Outcome.TIMEOUT if self.status is None else Outcome.ERROR
        return Evaluation(outcome, feedback=self.ending, owner=Owner.PROVIDER)

    async def _program(self) -> str:
        if (source := await to_thread.run_sync(self._workspace.program)) == self._parent:
            raise NoEdit("the agent changed nothing in the editable parts")
        return source

    @property
    def _evaluations_left(self) -> int:
        """One sample is kept for what the agent leaves."""
        return max(0, self._group.remaining - 1)

    async def _evaluate(self) -> str:
        """Answer one request. Unusable files cost nothing, and nor does a program whose result the agent has had."""
        self._save_notes()
        try:
            source, reminders = await to_thread.run_sync(self._workspace.program), []
        except NoEdit as error:
            return f"Nothing was scored: {error}."
        if source not in self._results:
            if not self._evaluations_left:
                return "No evaluations are left. What you leave when you exit is still scored."
            attempt = await self._group.score(source)
            self._store.set_reply(attempt.id, Completion(self._process.transcript))
            self._scored[source] = attempt.id
            self._results[source] = attempt.id if attempt.duplicate_of is None else attempt.duplicate_of
            reminders = self._reminders(attempt)
        result = texts.describe_result(attempt_details(self._store, self._results[source]) or {})
        return "\n".join([result, f"evaluations left: {self._evaluations_left}", *reminders])

    def _reminders(self, attempt: Attempt) -> list[str]:
        settings, child = self._settings, attempt.program(self._store.direction)
        self._since_best += 1
        if child and self._gains.is_gain(child, self._best):
            self._best, self._since_best = child.fitness, 0
        due = {
            texts.REFLECT: settings.reflect,
            texts.TIDY: settings.tidy_interval and attempt.id % settings.tidy_interval == 0,
            texts.CHANGE_DIRECTION: settings.patience and self._since_best and not self._since_best % settings.patience,
        }
        return [text for text, is_due in due.items() if is_due]

    def _save_notes(self) -> None:
        if (notes := self._workspace.notes()) is not None:
            self._notes.merge(self._own_notes, notes)
            self._own_notes = notes
