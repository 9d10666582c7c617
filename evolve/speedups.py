"""A timed program's result, as the status, the export and the model are told it."""

from collections.abc import Mapping
from typing import Any

REMEMBERED = "remembered_seconds"  # In each run of the benchmark, a program saves this by remembering repeated calls.
REMEMBERED_SHARE = "remembered_share"  # It saves up to this share of one function's time in that way.
_BENCHMARKS_SHOWN = 8


def describe_speedup(metrics: Mapping[str, Any]) -> str:
    """Put a timed program's metrics into words. Those of any other program give empty text."""
    match metrics:
        case {"speedup": float(ratio), "speedup_interval": [float(low), float(high)], "confidence": float(level)}:
            text = f"{ratio:.3f} times the seed's speed ({100 * level:g}% interval {low:.3f} to {high:.3f})"
            if name := metrics.get("regression"):
                text += f", but at {metrics['benchmarks'][name]['speedup']:.3f} times in {name}"
            return text
    return ""


def describe_benchmarks(metrics: Mapping[str, Any]) -> str:
    """Give the speedups of the benchmarks that changed most, if a harness reported several."""
    ratios = {name: one["speedup"] for name, one in metrics.get("benchmarks", {}).items()}
    if len(ratios) < 2:
        return ""
    shown = sorted(ratios, key=lambda name: -max(ratios[name], 1 / ratios[name]))[:_BENCHMARKS_SHOWN]
    return f"By benchmark: {', '.join(f'{name} {ratios[name]:.2f}x' for name in shown)}."
