"""Sizing each of a model's groups by how often its parent's children are gains."""

from itertools import islice
from statistics import fmean

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method, Setup
from skerry.evolve.methods.rollouts.allocation import LEAST, allocate
from skerry.evolve.origin import Topic
from skerry.evolve.protocols import Choices, SearchView
from skerry.evolve.store import history
from skerry.evolve.types import Credit, Proposal

_EXTRA = Topic("extra_rollouts")  # This pick records how far a group was above the usual size.
_PARENTS, _CHILDREN = 16, 16
_UNSEEN_RATE = 0.5
_MOST_TIMES_USUAL = 8


class RolloutSharing(Method):
    """Gives a group its parent's part of an allocation over the recent parents."""

    name = "rollouts"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._gains: dict[int, tuple[bool, ...]] = {}  # by parent, the one credited last at the end
        self._overspent = 0

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return settings.rl.share_rollouts

    def start(self, search: SearchView) -> None:
        self._overspent = int(history.choice_total(search.store, _EXTRA))

    def on_result(self, credit: Credit) -> None:
        """Note whether a child was a gain. Children of other operators say nothing about the model."""
        if _EXTRA in credit.origin.picks:
            gained = credit.gain() > 0
            self._gains[credit.parent] = (*self._gains.pop(credit.parent, ()), gained)[-_CHILDREN:]

    def group_size(self, proposal: Proposal, search: SearchView, choices: Choices) -> int:
        if proposal.broken or not proposal.parents:
            return proposal.size
        parent, usual = proposal.parents[0].id, proposal.size
        if usual <= LEAST:
            search.say_once(_EXTRA, f"rl.share_rollouts has no effect unless sampling.group_size is above {LEAST}.")
            return usual
        recent = [*islice((other for other in reversed(self._gains) if other != parent), _PARENTS - 1), parent]
        seen = {one: fmean(self._gains[one]) for one in recent if one in self._gains}
        failure = 1 - fmean(seen.values() or [_UNSEEN_RATE])
        # Only one part of each allocation is spent, so the budget makes up for the earlier ones' excess or lack.
        budget = usual * len(recent) - self._overspent
        size = allocate([seen.get(one, _UNSEEN_RATE) for one in recent], failure, budget, _MOST_TIMES_USUAL * usual)[-1]
        self._overspent += size - usual
        choices.origin = choices.origin.with_pick(_EXTRA, str(size - usual))
        return size
