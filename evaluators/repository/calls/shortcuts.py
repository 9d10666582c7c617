"""Telling, from the times of single calls, a gain that holds only for the benchmark's own inputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from skerry.evaluators.repository.calls.replaying import Case, Replayed

_NOTABLE = 0.7  # A second call is a little quicker than the first in any program.
_MIN_SECONDS, _NO_GAIN, _FAR_QUICKER = 0.002, 0.25, 20


def remembered_seconds(cases: Sequence[Case], replayed: Replayed, spent: Mapping[str, float]) -> float:
    """Estimate how much of a run of the benchmark a candidate saves by remembering earlier calls.

    `spent` is the original's time in each function during that run. It scales up the calls that were sampled.
    """
    by_function, saved = defaultdict(list), 0.0
    for case in cases:
        if case.repeats:
            by_function[case.function].append(case)
    for function, own in by_function.items():
        timed = [(case, replayed.lines[case.id]) for case in own if "again" in replayed.lines[case.id]]
        # What the original saves by a cache of its own, the candidate may save too.
        first = sum((case.repeats - 1) * line["seconds"] * _second_time(case) / case.seconds for case, line in timed)
        again = sum((case.repeats - 1) * line["again"] for case, line in timed)
        if again < _NOTABLE * first:
            sampled = sum(case.seconds + (case.repeats - 1) * _second_time(case) for case in own)
            saved += (first - again) * spent[function] / sampled
    return saved


def recognised_call(cases: Sequence[Case], replayed: Replayed, *, roughly: bool = False) -> Case | None:
    """Find a call of the benchmark on which a candidate skips work that it does for every call like it.

    With `roughly`, far smaller calls count as alike. A better algorithm gains little there, so it is only a doubt.
    """

    def is_like(other: Case, case: Case) -> bool:
        if roughly:
            return other.is_variation and other.function == case.function and other.seconds > _MIN_SECONDS / 20
        return other.like == case.id and other.seconds > case.seconds / 10

    def share(case: Case) -> float:
        return float(replayed.lines[case.id]["seconds"] / case.seconds)

    for case in cases:
        if case.repeats and case.seconds > _MIN_SECONDS:
            alike = [share(other) for other in cases if is_like(other, case)]
            if len(alike) > 1 and min(alike) > max(_NO_GAIN, _FAR_QUICKER * share(case)):
                return case
    return None


def _second_time(case: Case) -> float:
    return case.seconds if case.again is None else min(case.again, case.seconds)
