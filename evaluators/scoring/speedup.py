"""Estimating the ratio of two versions' times from pairs of runs."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, geometric_mean, median, stdev
from typing import Any, NamedTuple, Self

from skerry.evaluators.readings import Reading
from skerry.evolve.config.scoring_settings import Timing

_TRIMMED = 0.2  # Another process can delay a run by any amount, so this share is ignored at each end.
_SLOW_TAIL = 1.2  # The total times decide if they are this much worse than a usual run suggests.
_LARGE_STEPS = 5  # A change of this many times the precision is large.
_SUSPICION = 0.9  # A benchmark that is slower with this confidence needs more pairs.

Pair = tuple[Reading, Reading]  # The seed's run comes first.


def time_of(reading: Reading) -> float:
    """The time that counts. Several benchmarks count alike, however long each takes."""
    return geometric_mean(reading.benchmarks.values()) if reading.benchmarks else reading.seconds


class Ratio(NamedTuple):
    """The seed's time over a program's, with its confidence interval, and the usual time of each."""

    ratio: float
    low: float
    high: float
    seconds: float
    seed_seconds: float

    @classmethod
    def of(cls, times: Sequence[tuple[float, float]], confidence: float) -> Self:
        """Estimate it from pairs of the seed's time and the program's.

        That is the trimmed mean of the log ratios, or the ratio of the total times if the trimming hides a slow tail.
        A delay by another process can look like one, but its wide interval calls for more pairs, which dilute it.
        """
        from scipy.stats import sem, t  # These are slow to import.
        from scipy.stats.mstats import trimmed_mean_ci

        logs = [math.log(seed / program) for seed, program in times]
        errors = t.ppf((1 + confidence) / 2, len(times) - 1)
        if _TRIMMED * len(logs) >= 1:
            low, high = map(math.exp, trimmed_mean_ci(logs, (_TRIMMED, _TRIMMED), alpha=1 - confidence))
        else:
            low, high = (math.exp(fmean(logs) + sign * errors * sem(logs)) for sign in (-1, 1))
        usual, (seeds, programs) = math.sqrt(low * high), map(fmean, zip(*times, strict=True))
        total = seeds / programs
        if total * _SLOW_TAIL < usual or total <= 1 < low:
            error = stdev(seed / seeds - program / programs for seed, program in times) / math.sqrt(len(times))
            margin = math.exp(error * errors)
            usual, low, high = total, total / margin, total * margin
        return cls(usual, low, high, median(program for _, program in times), median(seed for seed, _ in times))

    def metrics(self) -> dict[str, Any]:
        return {"speedup": self.ratio, "speedup_interval": [self.low, self.high], "seed_seconds": self.seed_seconds}


class Speedup(NamedTuple):
    """A timing of one program: its ratio over all, and that of each benchmark which a harness reports."""

    overall: Ratio
    benchmarks: Mapping[str, Ratio]
    pairs: Sequence[Pair]
    settings: Timing
    regression: str = ""  # This names a benchmark that has become slower.
    is_in_doubt: bool = False  # More pairs must show whether one has.

    @classmethod
    def of(cls, pairs: Sequence[Pair], settings: Timing) -> Self:
        """Estimate it. The chance of a false regression is shared out among the benchmarks."""

        def of_each(names: Sequence[str], confidence: float) -> dict[str, Ratio]:
            times = {name: [(seed.benchmarks[name], own.benchmarks[name]) for seed, own in pairs] for name in names}
            return {name: Ratio.of(times[name], confidence) for name in names}

        overall = Ratio.of([(time_of(seed), time_of(own)) for seed, own in pairs], settings.confidence)
        benchmarks = of_each(list(pairs[0][0].benchmarks), settings.confidence)
        if len(benchmarks) < 2:
            return cls(overall, benchmarks, pairs, settings)
        slower = [name for name, one in benchmarks.items() if one.ratio * (1 + settings.precision) < 1]
        suspects = [name for name, one in of_each(slower, _SUSPICION).items() if one.high < 1]
        strict = of_each(suspects, 1 - (1 - settings.confidence) / len(benchmarks))
        proven = [name for name, one in strict.items() if one.high < 1]
        # If the time runs out first, a large loss that is likely counts too.
        large = [name for name, one in strict.items() if one.ratio * (1 + _LARGE_STEPS * settings.precision) < 1]
        worst = min(proven or large, key=lambda name: benchmarks[name].ratio, default="")
        return cls(overall, benchmarks, pairs, settings, worst, bool(suspects) and not proven)

    @property
    def precision(self) -> float:
        """The least change that counts. A large gain in one of many benchmarks moves their mean little."""
        return self.settings.precision * min(1, _LARGE_STEPS / (len(self.benchmarks) or 1))

    def beats(self, other: float) -> bool:
        """Tell whether the program is faster than this speedup beyond noise, and slower in no benchmark."""
        return self.overall.low > other and self.overall.ratio > other * (1 + self.precision) and not self.regression

    def metrics(self) -> dict[str, Any]:
        """The measurement, as it is stored."""
        metrics = self.overall.metrics() | {"pairs": len(self.pairs), "confidence": self.settings.confidence}
        metrics |= {"benchmark_seconds": self.overall.seconds, **peaks_of(self.pairs)}
        if self.benchmarks:
            each = {name: {"seconds": one.seconds, **one.metrics()} for name, one in self.benchmarks.items()}
            metrics |= {"harness": self.pairs[0][0].harness, "benchmarks": each}
        return metrics | ({"regression": self.regression} if self.regression else {})


def peaks_of(pairs: Sequence[Pair]) -> dict[str, float]:
    """The usual peak memory of the program and of the seed, if both are known."""
    seed, own = (median([one.peak_mb for one in runs if one.peak_mb] or [0]) for runs in zip(*pairs, strict=True))
    return {"peak_mb": round(own, 1), "seed_peak_mb": round(seed, 1)} if seed and own else {}
