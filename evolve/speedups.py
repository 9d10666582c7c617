"""A timed program's result, as the status, the export and the model are told it."""

from collections.abc import Mapping
from typing import Any

REMEMBERED = "remembered_seconds"  # In each run of the benchmark, a program saves this by remembering repeated calls.


def describe_speedup(metrics: Mapping[str, Any]) -> str:
    """Put a timed program's metrics into words. Those of any other program give empty text."""
    match metrics:
        case {"speedup": float(ratio), "speedup_interval": [float(low), float(high)], "confidence": float(level)}:
            return f"{ratio:.3f} times the seed's speed ({100 * level:g}% interval {low:.3f} to {high:.3f})"
    return ""
