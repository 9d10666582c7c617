"""Telling a collapsed policy from a healthy one. A search that finds nothing new is no sign of either."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from skerry.evolve.types import Update

Stats = Mapping[str, float]
_WINDOW_SAMPLES = 128
_MIN_ENTROPY, _MAX_KL, _MAX_MISMATCH = 0.02, 8.0, 1.0  # These are in nats for each token.
# A reply that repeats a long program has little entropy from the start, so only a fall counts.
_MIN_SHARE_OF_FIRST_ENTROPY = 0.1
# A run that has converged makes negligible changes with any policy, so only a rise counts.
_MAX_NEGLIGIBLE_SHARE, _MAX_TIMES_FIRST_NEGLIGIBLE_SHARE = 0.5, 2
_MARGIN = 2  # A version that is only just within the limits is no place to return to.


class Rollback(NamedTuple):
    """The version to return to, and why."""

    version: int
    reason: str


class CollapseDetector:
    """Judges a window of recent updates. Its state is a replay of the stored ones."""

    def __init__(self, updates: Iterable[Update] = ()) -> None:
        self._window: deque[Stats] = deque()
        self._first_entropy: float | None = None
        self._first: list[Stats] = []  # These are the updates of the first window.
        self._previous = Update(0, {})
        self.last_good = 0
        for update in updates:
            self.note(update)

    def check(self, stats: Stats) -> Rollback | None:
        """The rollback to make instead of keeping an update with these statistics, if one is needed."""
        if not all(map(math.isfinite, stats.values())):
            # One bad batch is no fault of the weights that met it, unless it happens again at once.
            again = self._previous.rolled_back_to is not None
            return Rollback(self.last_good if again else self._previous.version, "the loss was not finite")
        window = [*self._window, stats]
        reason = self._symptom(window, margin=1) if _samples(window) >= _WINDOW_SAMPLES else None
        return Rollback(self.last_good, reason) if reason else None

    def note(self, update: Update) -> None:
        """Take an update into account. Its statistics describe the version before it, which drew its replies."""
        self._previous = update
        if update.rolled_back_to is not None:
            self._window.clear()
            return
        if self._first_entropy is None:
            self._first_entropy = update.stats.get("entropy")
        if _samples(self._first) < _WINDOW_SAMPLES:
            self._first.append(update.stats)
        # A CPU measures the KL only now and then, and an update without it cannot vouch for a version.
        is_measured = "kl" in update.stats or not any("kl" in stats for stats in self._window)
        if is_measured and not self._symptom([update.stats], margin=_MARGIN):
            self.last_good = update.version - 1
        self._window.append(update.stats)
        while _samples(self._window) - self._window[0]["samples"] >= _WINDOW_SAMPLES:
            self._window.popleft()

    def _symptom(self, window: Sequence[Stats], *, margin: float) -> str | None:
        least_entropy = min(_MIN_ENTROPY, _MIN_SHARE_OF_FIRST_ENTROPY * (self._first_entropy or 0))
        if _mean(window, "entropy", math.inf) < least_entropy * margin:
            return "the replies lost all variety"
        usual = _MAX_TIMES_FIRST_NEGLIGIBLE_SHARE * _mean(self._first, "negligible_share", 1.0)
        if _mean(window, "negligible_share") > max(_MAX_NEGLIGIBLE_SHARE / margin, usual):
            return "most replies changed their parent only negligibly"
        if _mean(window, "kl") > _MAX_KL / margin:
            return "the policy drifted far from the base model"
        if _mean(window, "mismatch") > _MAX_MISMATCH / margin:
            return "sampler and trainer disagree about the replies' probabilities"
        return None


def _samples(window: Iterable[Stats]) -> float:
    return sum(stats["samples"] for stats in window)


def _mean(window: Iterable[Stats], name: str, default: float = 0.0) -> float:
    measured = [stats for stats in window if name in stats]
    return fmean([one[name] for one in measured], [one["samples"] for one in measured]) if measured else default
