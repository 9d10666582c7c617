"""Intervals from resampling seeds, and whether a difference is more than noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_MIN_SEEDS = 3


def estimate(values: np.ndarray, statistic: Callable[..., Any], resamples: int = 10_000) -> dict[str, float] | None:
    if not len(values):
        return None
    resampled = statistic(np.random.default_rng(0).choice(values, (resamples, len(values))), axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return {"value": float(statistic(values)), "low": float(low), "high": float(high)}


def paired(gains: Sequence[float]) -> dict[str, Any]:
    """With few seeds a bootstrap interval is too narrow, so a paired t-test must agree with it."""
    from scipy import stats  # slow to import, and a report needs only the intervals

    values = np.array(gains, float)
    gain = estimate(values, np.mean)
    clear = gain is not None and len(values) >= _MIN_SEEDS and (gain["low"] > 0 or gain["high"] < 0)
    if clear and np.ptp(values) > 1e-9 * np.abs(values).max():
        clear = bool(stats.ttest_1samp(values, 0).pvalue < 0.05)
    return {
        "wins": int((values > 0).sum()),
        "ties": int((values == 0).sum()),
        "losses": int((values < 0).sum()),
        "gain": gain,
        "verdict": ("better" if values.mean() > 0 else "worse") if clear else "within noise",
    }
