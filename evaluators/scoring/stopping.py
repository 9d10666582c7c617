"""Deciding when a timing has had enough pairs. Only a finalist gets full precision."""

import math
import time
from collections.abc import Sequence
from enum import Enum, auto

from skerry.evaluators.scoring.speedup import Pair, Speedup
from skerry.evolve.config.scoring_settings import Timing

_MIN_PAIRS, _MIN_PAIRS_FOR_A_NEW_BEST = 5, 3
_PAIRS_TO_SETTLE_A_DOUBT, _PAIRS_TO_GIVE_UP, _PAIRS_TO_FORESEE = 8, 12, 20
# A program may be slow on one input in several, so it gets more pairs while they take a share of the time.
_PAIRS_FOR_A_NEW_BEST, _PAIRS_FOR_A_FINALIST = 10, 20
_SHARE_FOR_A_PAIR, _LONG_SHARE = 0.004, 0.25
_LOOSEST = 5  # A ratio far above the bar may be known this many times less precisely, which saves runs of a slow seed.
_RULED_OUT = 5  # A program without a lead leaves once a gain of this many times the precision is ruled out.


class Stage(Enum):
    """What a timing is for."""

    SCREEN = auto()
    NEW_BEST = auto()
    FINALIST = auto()
    HOLDOUT = auto()


class StoppingRule:
    """The end of one timing that begins now. `bar` is the speedup to beat."""

    def __init__(self, stage: Stage, bar: float, settings: Timing, *, has_fresh_inputs: bool = False) -> None:
        self._stage, self._bar, self._settings, self._has_fresh_inputs = stage, bar, settings, has_fresh_inputs
        self._began = time.monotonic()

    def settled(self, pairs: Sequence[Pair]) -> Speedup | None:
        """Give the speedup if these pairs are enough."""
        if len(pairs) < (_MIN_PAIRS_FOR_A_NEW_BEST if self._stage is Stage.NEW_BEST else _MIN_PAIRS):
            return None
        speedup = Speedup.of(pairs, self._settings)
        spent = (time.monotonic() - self._began) / self._settings.seconds
        return speedup if len(pairs) >= self._settings.max_pairs or self._is_enough(speedup, spent) else None

    def _is_enough(self, speedup: Speedup, spent: float) -> bool:
        pairs, is_final = len(speedup.pairs), self._stage in (Stage.FINALIST, Stage.HOLDOUT)
        if speedup.is_in_doubt and (is_final or speedup.overall.ratio > 1):
            return spent >= 1 and pairs >= _PAIRS_TO_SETTLE_A_DOUBT
        if speedup.regression or (spent >= 1 and pairs >= _MIN_PAIRS):
            return True
        if self._stage is Stage.SCREEN:
            return self._is_precise(speedup) or speedup.overall.low > self._bar or self._is_hopeless(speedup, spent)
        wanted = _PAIRS_FOR_A_FINALIST if is_final else _PAIRS_FOR_A_NEW_BEST
        if pairs < wanted and spent < (_LONG_SHARE if self._has_fresh_inputs else _SHARE_FOR_A_PAIR * wanted):
            return False
        if self._stage is Stage.NEW_BEST:
            is_long = pairs >= _PAIRS_FOR_A_FINALIST or spent >= _LONG_SHARE
            return self._is_precise(speedup, slack=0.5, loosest=math.inf if is_long else _LOOSEST)
        return self._is_precise(speedup) or (self._stage is Stage.HOLDOUT and speedup.beats(self._bar))

    def _is_precise(self, speedup: Speedup, slack: float = 0.25, loosest: float = _LOOSEST) -> bool:
        """The interval may reach beyond the ratio by the precision, or by a share `slack` of its lead over the bar."""
        ratio, _, high, *_ = speedup.overall
        allowed = min(max(speedup.precision, math.log(ratio / self._bar) * slack), loosest * self._settings.precision)
        return math.log(high / ratio) <= allowed or high < self._bar

    def _is_hopeless(self, speedup: Speedup, spent: float) -> bool:
        """Tell whether the program has no lead that counts, or one that the pairs which are left could not prove."""
        (ratio, _, high, *_), pairs = speedup.overall, len(speedup.pairs)
        if ratio < self._bar * (1 + speedup.precision) and high < self._bar * (1 + _RULED_OUT * speedup.precision):
            return True
        narrowest = math.log(high / ratio) * math.sqrt(max(spent, pairs / self._settings.max_pairs))
        needed = narrowest / 2 if pairs >= _PAIRS_TO_FORESEE else 0
        return pairs >= _PAIRS_TO_GIVE_UP and math.log(ratio / self._bar) <= needed
