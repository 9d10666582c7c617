"""The scale on which a change of fitness is large or small."""

_MAX_PROGRESSES = 4


def spread_of(best: float, median: float, start: float) -> float:
    """From the median to the best, and no more than a few times the progress since the start.

    Where most edits ruin a program, the median is far out, and every real gain would look like none.
    """
    return min(best - median, _MAX_PROGRESSES * (best - start)) if best > start else best - median
