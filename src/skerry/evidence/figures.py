"""The measurements of an original and of a change to it, side by side."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skerry.evolve.speedups import describe_speedup

UNKNOWN = "-"
_UNITS = (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


class Figure(NamedTuple):
    """One row of a table. The name is a user's own text if the row is one benchmark of a harness."""

    name: str
    before: str
    after: str
    change: str = ""
    is_benchmark: bool = False


def is_timed(metrics: Mapping[str, Any]) -> bool:
    """Tell whether these are a paired timing's metrics. An evaluator may have a `speedup` of its own."""
    return bool(describe_speedup(metrics))


def timed_figures(metrics: Mapping[str, Any]) -> list[Figure]:
    """The time, each benchmark of a harness, and the peak memory, as far as the metrics hold them."""
    if not is_timed(metrics):
        return []
    figures = [time_figure("Time", metrics)]
    if "harness" in metrics:
        for name, own in metrics.get("benchmarks", {}).items():
            own = {"confidence": metrics.get("confidence"), "benchmark_seconds": own.get("seconds"), **own}
            figures.append(time_figure(name, own)._replace(is_benchmark=True))
    if (before := metrics.get("seed_peak_mb")) and (after := metrics.get("peak_mb")):
        percent = round(100 * (after / before - 1))
        figures.append(Figure("Peak memory", _megabytes(before), _megabytes(after), f"{percent:+}%" if percent else ""))
    return figures


def time_figure(name: str, metrics: Mapping[str, Any]) -> Figure:
    """The two times of a paired timing, and their ratio with its interval."""
    (low, high), level = metrics["speedup_interval"], metrics.get("confidence")
    interval = f"{100 * level:g}% interval" if level else "interval"
    change = f"{ratio(metrics['speedup'])} the speed ({interval} {ratio(low)} to {ratio(high)})"
    return Figure(name, seconds(metrics.get("seed_seconds")), seconds(metrics.get("benchmark_seconds")), change)


def score_figure(name: str, before: float | None, after: float) -> Figure:
    """Two scores and their difference."""
    if before is None:
        return Figure(name, UNKNOWN, f"{after:.7g}")
    return Figure(name, f"{before:.7g}", f"{after:.7g}", f"{after - before:+.4g}")


def ratio(value: float) -> str:
    """A speedup, with enough digits that a large slowdown does not read as zero."""
    return f"{value:.2f}x" if value >= 0.1 else f"{value:.2g}x"


def seconds(value: float | None) -> str:
    """A time, in the unit that suits it."""
    if value is None:
        return UNKNOWN
    unit, size = next((one for one in _UNITS if value >= 0.9995 * one[1]), _UNITS[-1])
    return f"{value / size:.3g} {unit}" if value < 100 else f"{value:,.0f} s"


def _megabytes(value: float) -> str:
    return f"{value:,.0f} MB" if value >= 100 else f"{value:.1f} MB"
