"""Telling a policy that has collapsed from one that still explores."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean

from skerry.evolve.types import Update

_WINDOW_SAMPLES = 128
_MIN_NEW_SHARE, _AMPLE_NEW_SHARE = 0.02, 0.2
_MIN_ENTROPY = 0.01
_MAX_KL = 8.0  # these two are in nats for each token
_MAX_MISMATCH = 1.0


class CollapseDetector:
    """Judges a window of recent updates. Its state is a replay of the stored ones."""

    def __init__(self, updates: Iterable[Update] = ()) -> None:
        self._window: deque[Mapping[str, float]] = deque()
        self._best_new_share = 0.0
        self._candidate = self.last_good = 0
        for update in updates:
            self.note(update)

    def collapse(self, stats: Mapping[str, float]) -> str | None:
        """The reason to roll back instead of keeping an update with these statistics."""
        if not all(map(math.isfinite, stats.values())):
            return "the loss was not finite"
        window = [*self._window, stats]
        if _samples(window) < _WINDOW_SAMPLES:
            return None
        share = _mean(window, "new_share")
        # Where new behaviour was always rare, a few unlucky prompts give none, and the policy is not to blame.
        if share < _MIN_NEW_SHARE and self._best_new_share > _AMPLE_NEW_SHARE:
            return f"new behaviour fell to {share:.1%} of replies"
        if _mean(window, "entropy", 1.0) < _MIN_ENTROPY:
            return "the replies lost all variety"
        if _mean(window, "kl") > _MAX_KL:
            return "the policy drifted far from the base model"
        if _mean(window, "mismatch") > _MAX_MISMATCH:
            return "sampler and trainer disagree about the replies' probabilities"
        return None

    def note(self, update: Update) -> None:
        if update.rolled_back_to is not None:
            self._window.clear()
            # If this one collapses too before proving itself, the next step back is to the start.
            self._candidate, self.last_good = update.version, 0
            self._best_new_share /= 2
            return
        self._window.append(update.stats)
        if _samples(self._window) < _WINDOW_SAMPLES:
            return
        share = _mean(self._window, "new_share")
        self._best_new_share = max(self._best_new_share, share)
        if update.version >= self._candidate + len(self._window):
            # The candidate is good if the whole window that followed it was.
            if share >= self._best_new_share / 2:
                self.last_good = self._candidate
            self._candidate = update.version
        while _samples(self._window) - self._window[0]["samples"] >= _WINDOW_SAMPLES:
            self._window.popleft()

    @property
    def needed_versions(self) -> set[int]:
        return {self.last_good, self._candidate}


def _samples(window: Iterable[Mapping[str, float]]) -> float:
    return sum(stats["samples"] for stats in window)


def _mean(window: Iterable[Mapping[str, float]], name: str, default: float = 0.0) -> float:
    measured = [stats for stats in window if name in stats]
    return fmean([one[name] for one in measured], [one["samples"] for one in measured]) if measured else default
