"""When the learner updates the model, while sampling goes on."""

import asyncio
from collections.abc import Sequence

from skerry.evolve.protocols import Learner
from skerry.evolve.search.state import State
from skerry.evolve.types import Attempt, Program, Proposal


class Training:
    """Hands finished groups to a learner, and publishes its updates."""

    def __init__(self, learner: Learner, model: str, state: State, max_staleness: int) -> None:
        self._learner, self._model, self._state, self._max_staleness = learner, model, state, max_staleness
        self._updating = asyncio.Lock()
        self._open_since: dict[int, int] = {}  # This is the policy's version when each of its open groups began.

    def recall(self, program: Program) -> None:
        """Note a program whose group the learner will never see."""
        self._learner.recall(program)

    def on_rejection(self) -> None:
        """Learn nothing more from what the user has rejected."""
        self._learner.withdraw(self._state.rejections.withdrawn)

    def on_group_open(self, proposal: Proposal) -> None:
        """The replies to a proposal are about to be drawn."""
        if proposal.model == self._model:
            self._open_since[proposal.number] = self._state.progress.policy_version

    def on_group_closed(self, proposal: Proposal) -> None:
        """No reply to this proposal is still to come or to be scored."""
        self._open_since.pop(proposal.number, None)

    async def learn_from(self, *groups: Sequence[Attempt]) -> None:
        """Observe the groups, and update for as long as an update is due."""
        for group in groups:
            self._learner.observe(list(map(self._state.rejections.applied_to, group)))
        # Once the next update's groups are in, a group keeps its slot until training catches up.
        if self._updating.locked() and not self._learner.ready:
            return
        async with self._updating:
            while self._may_update() and (update := await self._learner.update()):
                self._state.publish(update)

    def _may_update(self) -> bool:
        """An update waits for an open group that it would leave too stale to train on."""
        newest = self._state.progress.policy_version
        age = newest - min(self._open_since.values(), default=newest)
        return self._learner.ready and age < max(1, self._max_staleness)
