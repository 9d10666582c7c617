"""The running mean of rewards, which gives an advantage to a reply that has no siblings."""

from collections import deque
from collections.abc import Sequence

from skerry.evolve.store.writer import Store
from skerry.rl.learning.advantages import above_mean
from skerry.rl.learning.algorithms import Rollout


class RunningMean:
    """The latest rewards of this epoch. They are stored, because a reward depends on what was known at its time."""

    def __init__(self, store: Store, length: int) -> None:
        self._store = store
        epoch, rewards = store.record.baseline or (None, [])
        self._rewards: deque[float] = deque(rewards if epoch == store.record.epoch.number else [], length)

    def with_advantages(self, group: Sequence[Rollout]) -> list[Rollout]:
        """Compare a group's rewards with the mean, and then add them to it."""
        rewards = [rollout.reward for rollout in group]
        advantages = above_mean(rewards, self._rewards)
        self._rewards.extend(rewards)
        self._store.record.baseline = self._store.record.epoch.number, list(self._rewards)
        return [rollout._replace(advantage=advantage) for rollout, advantage in zip(group, advantages, strict=True)]

    def begin_epoch(self) -> None:
        """Start afresh, since a new epoch begins."""
        self._rewards.clear()
