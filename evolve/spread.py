"""The scale on which a change of fitness is large or small."""


def spread_of(best: float, median: float, start: float) -> float:
    """From the median to the best, and no more than the progress since the start.

    Where most edits ruin a program, the median is far out, and every real gain would look like none.
    """
    return best - (max(median, start) if best > start else median)
