"""Sizing each of a model's groups by how often its parent's children are gains."""

from itertools import islice
from statistics import fmean

from skerry.evolve.operators.allocation import LEAST, allocate
from skerry.evolve.protocols import Choices, SearchView
from skerry.evolve.store import history
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import Credit

_EXTRA = "extra_rollouts"  # This choice records how far a group was above the usual size.
_PARENTS, _CHILDREN = 16, 16
_UNSEEN_RATE = 0.5
_MOST_TIMES_USUAL = 8


class RolloutSharing:
    """Gives a group its parent's part of an allocation over the recent parents. It lives for one epoch."""

    def __init__(self) -> None:
        self._gains: dict[int, tuple[bool, ...]] = {}  # by parent, the one credited last at the end
        self._overspent = 0

    def recall(self, run: Reader) -> None:
        """Take up what this epoch's stored groups overspent. The success rates come from a replay of the credits."""
        self._overspent = int(history.choice_total(run, _EXTRA))

    def credit(self, credit: Credit) -> None:
        """Note whether a child was a gain. Children of other operators say nothing about the model."""
        if _EXTRA in credit.choices:
            gained = credit.gain() > 0
            self._gains[credit.parent] = (*self._gains.pop(credit.parent, ()), gained)[-_CHILDREN:]

    def size(self, parent: int, usual: int, search: SearchView, choices: Choices) -> int:
        """The size of the next group on this parent."""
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
        choices.made[_EXTRA] = str(size - usual)
        return size
