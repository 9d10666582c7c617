"""Placing a program after a run or two, from what earlier timings have shown of the seed and of the machine's noise."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from statistics import median, median_high, median_low, stdev

from skerry.evaluators.readings import Reading
from skerry.evaluators.scoring.speedup import Pair, Ratio, Speedup, time_of
from skerry.evolve.config.scoring_settings import Timing

_REMEMBERED_RUNS, _RECENT_RUNS, _MIN_RUNS = 16, 5, 3
_MIN_NOISE = 0.002
_STEPS_RULED_OUT = 3  # A program leaves the race once a gain of this many times the precision is ruled out.
_WIDER = 1.5
_RUNS_AFTER_A_SHIFT = 64


class Race:
    """The seed's latest runs. They tell how long it takes, and how far one run of any version may stray."""

    def __init__(self, settings: Timing) -> None:
        self._settings = settings
        self._seeds: deque[Reading] = deque(maxlen=_REMEMBERED_RUNS)
        self._undisturbed: deque[Reading] = deque(maxlen=_REMEMBERED_RUNS)
        self._wary_runs = 0  # A load that comes and goes may cover two runs of a program, and spare the seed's.

    def note(self, seed: Reading, *, was_alone: bool) -> None:
        """Remember a run of the seed. It `was_alone` if no check ran beside it."""
        self._seeds.append(seed)
        if was_alone:
            self._undisturbed.append(seed)
        self._wary_runs = _RUNS_AFTER_A_SHIFT if self._has_shifted() else max(0, self._wary_runs - 1)

    @property
    def latest(self) -> Reading | None:
        """The seed's latest run."""
        return self._seeds[-1] if self._seeds else None

    @property
    def is_disturbed(self) -> bool:
        """Whether the checks that run beside the timings may be what widens the intervals."""
        if len(self._seeds) < _MIN_RUNS:
            return False
        alone = _noise(list(map(time_of, self._undisturbed))) if len(self._undisturbed) >= _MIN_RUNS else 0
        return _noise(list(map(time_of, self._seeds))) > max(self._settings.precision, _WIDER * alone)

    def place(self, pairs: Sequence[Pair], checks: Sequence[Reading], bar: float) -> Speedup | None:
        """Give a program's speedup, if it is plain on which side of the seed and of `bar` that lies.

        `checks` are its runs during its checks. Any run may have been delayed, so one alone never settles it.
        """
        if len(self._seeds) < _MIN_RUNS or len(pairs) + (0 if self._wary_runs else len(checks)) < 2:
            return None
        overall, hoped = self._estimate(pairs, checks, time_of)
        each = {
            name: self._estimate(pairs, checks, lambda run, name=name: run.benchmarks[name])  # type: ignore[misc]
            for name in pairs[0][0].benchmarks
        }
        speedup = Speedup(overall, {name: ratio for name, (ratio, _) in each.items()}, pairs, self._settings)

        def is_above(other: float) -> bool:
            return overall.low > other * (1 + speedup.precision)

        def is_not_above(other: float) -> bool:
            ruled_out = other * (1 + _STEPS_RULED_OUT * speedup.precision)
            return hoped < other * (1 + speedup.precision) and overall.high < ruled_out

        may_regress = any(hope * (1 + _STEPS_RULED_OUT * self._settings.precision) < 1 for _, hope in each.values())
        is_placed = is_above(bar) or is_not_above(1) or (is_not_above(bar) and is_above(1) and not may_regress)
        return speedup if is_placed else None

    def place_unpaired(self, run: Reading, checks: Sequence[Reading], bar: float) -> Speedup | None:
        """Place a program that takes just as long as the seed or the best program did.

        A change in the machine's load would hardly give that time, so the seed need not run again.
        """
        if not self._seeds:
            return None
        usual = sorted(list(self._seeds)[-_RECENT_RUNS:], key=time_of)[min(len(self._seeds), _RECENT_RUNS) // 2]
        ratio, precision = time_of(usual) / time_of(run), self._settings.precision
        is_familiar = any(abs(math.log(ratio / known)) < precision for known in (1, bar))
        return self.place([(usual, run)], checks, bar) if is_familiar else None

    def _has_shifted(self) -> bool:
        """Tell whether the seed's last two runs both lie far from those before them."""
        times = list(map(time_of, self._seeds))
        if len(times) < _MIN_RUNS + 2:
            return False
        usual, far = median(times[:-2]), 2 * _STEPS_RULED_OUT * self._settings.precision
        return all(abs(math.log(one / usual)) > far for one in times[-2:])

    def _estimate(
        self, pairs: Sequence[Pair], checks: Sequence[Reading], read: Callable[[Reading], float]
    ) -> tuple[Ratio, float]:
        """Give the ratio, and the most hopeful view of it. Each end of the interval takes the view that favours it."""
        from scipy.stats import t  # This is slow to import.

        known, own = list(map(read, self._seeds)), [read(run) for _, run in pairs]
        paired, recent = median(read(seed) for seed, _ in pairs), median(known[-_RECENT_RUNS:])
        error = max(_noise(known), _noise(own) if len(own) > 1 else 0)
        error *= math.sqrt(1 / (len(own) + len(checks)) + 1 / min(len(known), _RECENT_RUNS))
        margin = math.exp(error * t.ppf((1 + self._settings.confidence) / 2, len(known) - 1))
        hoped = max(paired, recent) / min(median_low(own), median_low([*own, *map(read, checks)]))
        feared = min(paired, recent) / median_high(own)
        return Ratio(paired / median(own), feared / margin, hoped * margin, median(own), paired), hoped


def _noise(times: Sequence[float]) -> float:
    """The spread of the times, as a share. One delay among many runs says little of the next."""
    kept = sorted(times)[:-1] if len(times) > _RECENT_RUNS else times
    return max(_MIN_NOISE, stdev(map(math.log, kept)))
