"""Stands in for `shinka.core`. Runs are sequential, and plots and early stopping are left out."""

import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    plotting_fn: Any = None,
    default_metrics_on_error: dict[str, Any] | None = None,
    *_: Any,
    **__: Any,
) -> tuple[dict[str, Any], bool, str | None]:
    """Call the program's experiment function `num_runs` times, then validate, aggregate and save the results.

    It returns the metrics, whether every run was correct, and the first error message if there was one.
    """
    results, seconds, failures = [], [], []
    try:
        experiment = getattr(load_program(program_path), experiment_fn_name)
        for index in range(num_runs):
            began = time.perf_counter()
            results.append(
                experiment(**(get_experiment_kwargs(index) if get_experiment_kwargs else {"seed": index + 1}))
            )
            seconds.append(time.perf_counter() - began)
            valid, message = validate_fn(results[-1]) if validate_fn else (True, None)
            if not valid:
                failures.append(f"Validation failed: {message}")
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {}
        metrics.pop("extra_data", None)
        metrics |= {"execution_time_mean": fmean(seconds or [0]), "execution_time_std": pstdev(seconds or [0])}
        if not math.isfinite(metrics.get("combined_score", 0)):
            failures.append("combined_score is not finite")
    except Exception as error:
        metrics = {"combined_score": 0.0, **(default_metrics_on_error or {})}
        failures.append(f"{type(error).__name__}: {error}")
    first_failure = failures[0] if failures else None
    save_json_results(results_dir, metrics, not failures, first_failure)
    return metrics, not failures, first_failure


def load_program(program_path: str) -> Any:
    """Import the file at this path as the module `program`, and return the module."""
    spec = importlib.util.spec_from_file_location("program", program_path)
    assert spec and spec.loader
    module = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save_json_results(results_dir: str, metrics: dict[str, Any], correct: bool, error: str | None = None) -> None:
    """Write metrics.json and correct.json, the two files from which the driver reads the result."""
    folder = Path(results_dir)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (("metrics", metrics), ("correct", {"correct": correct, "error": error})):
        (folder / f"{name}.json").write_text(json.dumps(content, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
