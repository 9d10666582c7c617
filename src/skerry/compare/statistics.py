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
        low, high = _interval([values], lambda drawn: statistic(drawn, axis=-1), resamples)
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


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis, which a few lucky or failed runs do not move."""
    cut = values.shape[-1] // 4
    return np.asarray(np.sort(values)[..., cut : values.shape[-1] - cut].mean(-1))


def pooled_mean(*problems: np.ndarray) -> np.ndarray:
    """The interquartile mean over the runs of all the problems."""
    return interquartile_mean(np.concatenate(problems, -1))


def probability_of_improvement(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> np.ndarray:
    """The chance that one of our runs beats one of theirs on the same problem. A tie counts half."""
    signs = (np.sign(one[..., :, None] - other[..., None, :]) for one, other in zip(ours, theirs, strict=True))
    return np.asarray((1 + np.mean([sign.mean((-2, -1)) for sign in signs], axis=0)) / 2)


def stratified(
    strata: Sequence[np.ndarray], statistic: Callable[..., np.ndarray], resamples: int = 2000
) -> dict[str, Any]:
    """Give a statistic with its 95% interval, from resampling the last axis of each stratum apart.

    The interval is None where a stratum has too few runs to show their spread.
    """
    value = statistic(*strata).tolist()
    if min(stratum.shape[-1] for stratum in strata) < _MIN_SEEDS:
        return {"value": value, "low": None, "high": None}
    low, high = _interval(strata, statistic, resamples)
    return {"value": value, "low": low, "high": high}


def _interval(strata: Sequence[np.ndarray], statistic: Callable[..., Any], resamples: int) -> list[Any]:
    """The ends of the 95% percentile bootstrap interval of a statistic that works along the last axis."""
    from scipy.stats import bootstrap  # It is slow to import, and a report of one run never needs it.

    def of_draws(*drawn: np.ndarray, axis: int) -> Any:
        return statistic(*drawn)

    result = bootstrap(strata, of_draws, n_resamples=resamples, axis=-1, vectorized=True, method="percentile", rng=0)
    return [end.tolist() for end in result.confidence_interval]
