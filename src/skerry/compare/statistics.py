"""Intervals from resampling seeds, and whether a difference is more than noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_MIN_SEEDS = 3


def estimate(values: np.ndarray, statistic: Callable[..., Any], resamples: int = 10_000) -> dict[str, float] | None:
    """Give a statistic of the values with its 95% percentile bootstrap interval, or None if there are no values."""
    if not len(values):
        return None
    low = high = value = float(statistic(values))
    if np.ptp(values):
        from scipy.stats import bootstrap  # It is slow to import, and a report of one run never needs it.

        result = bootstrap((values,), statistic, n_resamples=resamples, method="percentile", rng=0)
        low, high = map(float, result.confidence_interval)
    return {"value": value, "low": low, "high": high}


def paired(gains: Sequence[float]) -> dict[str, Any]:
    """Summarise one arm's gains over another, seed by seed, with a verdict on whether they are more than noise.

    With few seeds a bootstrap interval is too narrow, so a paired t-test must agree with it.
    """
    from scipy.stats import ttest_1samp

    values = np.array(gains, float)
    gain = estimate(values, np.mean)
    clear = gain is not None and len(values) >= _MIN_SEEDS and (gain["low"] > 0 or gain["high"] < 0)
    if clear and np.ptp(values) > 1e-9 * np.abs(values).max():
        clear = bool(ttest_1samp(values, 0).pvalue < 0.05)
    return {
        "wins": int((values > 0).sum()),
        "ties": int((values == 0).sum()),
        "losses": int((values < 0).sum()),
        "gain": gain,
        "verdict": ("better" if values.mean() > 0 else "worse") if clear else "within noise",
    }
