"""Saying what a repository's checks compared, and what they could not."""

from collections.abc import Mapping, Sequence
from typing import Any

from skerry.evaluators.scoring.trials import describe_comparison


def compared(metrics: Mapping[str, Any], commands: Mapping[str, Any]) -> list[str]:
    """What vouches for a program that has passed its checks."""
    sentences = [describe_comparison(metrics)] if _has_compared(metrics) else []
    return [*sentences, "The test command passes."] if commands.get("test") else sentences


def not_compared(metrics: Mapping[str, Any], commands: Mapping[str, Any], files: Sequence[str]) -> list[str]:
    """Where a program that changes these files could still be wrong. `commands` is empty if they are not known."""
    gaps = []
    if "lines_compared" not in metrics:
        gaps.append("Its results and output were not compared with the original's.")
    elif not (metrics["lines_compared"] or metrics.get("files_compared")):
        gaps.append("Output: the commands print nothing that can be compared.")
    if "lines_compared" in metrics and not all(name.endswith(".py") for name in files):
        gaps.append("Single calls of code that is not Python. Only the commands vouch for it.")
    elif "lines_compared" in metrics and files and not metrics.get("calls_compared"):
        gaps.append("Single calls: none could be recorded.")
    if commands and not commands.get("test"):
        gaps.append("Tests: there was no test command.")
    if commands.get("benchmark") and not commands.get("holdout"):
        gaps.append("Other workloads: there was no holdout.")
    return [*gaps, "Inputs unlike those of the tests and the benchmark."]


def _has_compared(metrics: Mapping[str, Any]) -> bool:
    return "lines_compared" in metrics and any(metrics.get(f"{what}_compared") for what in ("calls", "lines", "files"))
