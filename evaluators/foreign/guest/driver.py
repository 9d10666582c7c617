"""Runs another engine's evaluator on the candidate, and turns its answer into ours."""

import importlib.util
import json
import math
import os
import runpy
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

_LOG = Path(".evaluator.log")


def score(engine: str, evaluator: str, filename: str, options: dict[str, Any]) -> dict[str, Any]:
    """Run an OpenEvolve or ShinkaEvolve evaluator on the candidate's file, inside the sandbox.

    The result is plain data. It holds a score with metrics and feedback, or else a reason under the key "invalid".
    """
    scratch, folder = Path.cwd(), Path(evaluator).parent
    for entry in folder.iterdir():  # Such evaluators expect to be started in their own folder.
        with suppress(OSError):
            (scratch / entry.name).symlink_to(entry)
    sys.path.insert(1, str(folder))
    del sys.modules["program"]  # The evaluator may import the candidate under this name.
    os.environ["PYTHONPATH"] = str(scratch)
    # What they print may hold private metrics, so it reaches the model only after a failure.
    log = os.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    run = _openevolve if engine == "openevolve" else _shinka
    result = run(evaluator, str(scratch / filename), **options)
    plain: dict[str, Any] = json.loads(json.dumps(result, default=_plain, skipkeys=True).replace(f"{scratch}/", ""))
    return plain


def _openevolve(evaluator: str, program: str, thresholds: list[float] | None, features: list[str]) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location("evaluator", evaluator)
    assert spec and spec.loader
    module = sys.modules["evaluator"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    cascading = thresholds is not None and hasattr(module, "evaluate_stage1")
    metrics, artifacts = _unpacked((module.evaluate_stage1 if cascading else module.evaluate)(program))
    for number, threshold in zip((2, 3), thresholds or () if cascading else (), strict=False):
        stage = getattr(module, f"evaluate_stage{number}", None)
        if not stage or not (_fitness(metrics, ["error"]) or 0) >= threshold:
            break
        try:
            later, more = _unpacked(stage(program))
        except Exception as error:
            metrics[f"stage{number}_passed"], artifacts["error"] = 0.0, repr(error)
            break
        metrics = {
            name: value for name, value in (metrics | later).items() if isinstance(value, Real) and name != "error"
        }
        artifacts |= more

    fitness = _fitness(metrics, features)
    feedback = "\n".join(f"{name}: {value}" for name, value in artifacts.items() if not isinstance(value, bytes))
    # Their evaluators report a failure as a score of 0, which would beat every negative score.
    if fitness is None or (not fitness and isinstance(metrics.get("error"), str) and metrics["error"]):
        return {"invalid": f"{metrics.get('error', 'the evaluator returned no number')}\n{feedback or _log_tail()}"}
    return _result(metrics, fitness, feedback or ("" if fitness else _log_tail()))


def _unpacked(result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    metrics = getattr(result, "metrics", result)
    return dict(metrics) if isinstance(metrics, Mapping) else {}, dict(getattr(result, "artifacts", {}))


def _fitness(metrics: Mapping[str, Any], ignored: list[str]) -> float | None:
    if "combined_score" in metrics:
        return float(metrics["combined_score"])
    values = [value for name, value in metrics.items() if name not in ignored and not isinstance(value, bool)]
    numbers = [float(value) for value in values if isinstance(value, Real) and not math.isnan(value)]
    return fmean(numbers) if numbers else None


def _shinka(evaluator: str, program: str, arguments: dict[str, Any]) -> dict[str, Any]:
    results = Path.cwd() / ".results"
    results.mkdir()
    flags = {"program_path": program, "results_dir": results, **arguments}
    sys.argv = [evaluator, *(word for name, value in flags.items() for word in (f"--{name}", str(value)))]
    try:
        runpy.run_path(evaluator, run_name="__main__")
    except (Exception, SystemExit):  # The result files decide the outcome, however the script ended.
        traceback.print_exc()
    try:
        verdict = json.loads((results / "correct.json").read_bytes())
        if not verdict.get("correct"):
            return {"invalid": verdict.get("error") or "the evaluator judged the program incorrect"}
        metrics = json.loads((results / "metrics.json").read_bytes())
    except (OSError, ValueError):
        return {"invalid": f"the evaluator wrote no readable correct.json and metrics.json\n{_log_tail()}"}
    # Prompts show no nested metric, so the private ones stay private.
    shown = {**(metrics.get("public") or {}), "private": metrics.get("private") or {}}
    return _result(shown, metrics.get("combined_score", 0.0), metrics.get("text_feedback") or "")


def _result(metrics: Mapping[str, Any], fitness: Any, feedback: Any) -> dict[str, Any]:
    reserved = ("score", "feedback", "signature", "solution", "invalid")
    renamed = {f"{name}_" if name in reserved else name: value for name, value in metrics.items()}
    return renamed | {"score": fitness, "feedback": feedback}


def _log_tail() -> str:
    sys.stdout.flush()
    return _LOG.read_bytes()[-1000:].decode(errors="replace") if _LOG.exists() else ""


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
