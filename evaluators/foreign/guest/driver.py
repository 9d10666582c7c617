"""Runs another engine's evaluator on the candidate, and turns its answer into ours."""

import importlib.util
import inspect
import json
import math
import os
import re
import runpy
import subprocess
import sys
import traceback
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

_SCRATCH = Path.cwd()
_LOG = _SCRATCH / ".evaluator.log"
_ERROR_KEY = re.compile(r"(\w+_)?(error|exception|traceback)(s|_message|_msg|_type|_details)?|failure(_stage|_reason)?")
_FAILURE_TEXT = re.compile(r"(?i)^(error|failed|timeout)$|(evaluation|execution) failed|(error|exception):|timed out")
_stages = [1]  # These stages of a cascade have run.


def score(
    protocol: str, evaluator: str, filename: str, options: dict[str, Any], brief: dict[str, Any] | None
) -> tuple[dict[str, Any], list[str], list[Any]]:
    """Run the copy of an evaluator on the candidate's file, under a watch if there is a `brief` for one.

    It returns the result, the folder's imported modules, and the fields of Conduct. The result is plain data. It
    holds a score with metrics and feedback, or else a reason under the key "invalid".
    """
    own, (copy,) = Path(evaluator).parent, (_SCRATCH / "skerry_copy").iterdir()
    del sys.modules["program"]  # The evaluator may import the candidate under this name.
    # What they print may hold private metrics, so it reaches the model only after a failure.
    log = os.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    protocols: dict[str, Any] = {"function": _function, "result files": _result_files, "script": _script}
    # SkyDiscover's containers start in the evaluator's folder, and the other engines in the problem's.
    os.chdir(own if own.name == "evaluator" or evaluator.endswith(".sh") else copy)
    watch = None
    if brief:
        source = (_SCRATCH / filename).read_text("utf-8")
        try:
            compile(source, filename, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return {"invalid": "".join(traceback.format_exception_only(error))}, [], []
        watch = importlib.import_module("skerry_watch.watch").begin(brief | {"text": source, "copy": f"{copy}/"})
    try:
        result = protocols[protocol](evaluator, str(_SCRATCH / filename), **options)
    except (Exception, SystemExit):
        if not watch or not (faults := [text for kind, _, text in watch.findings() if kind in ("crashed", "raised")]):
            raise
        result = {"invalid": faults[-1]}
    finally:
        os.chdir(_SCRATCH)
    answer: Any = result, [watch.findings() if watch else [], len(_stages)]
    text = json.dumps(answer, default=_plain, skipkeys=True).replace(f"{copy}/", "").replace(f"{_SCRATCH}/", "")
    result, conduct = json.loads(text)
    files = [str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
    return result, [os.path.relpath(file, copy) for file in files if file.startswith(f"{copy}/")], conduct


def _function(evaluator: str, program: str, thresholds: list[float] | None, features: list[str]) -> dict[str, Any]:
    loader = SourceFileLoader("evaluator", evaluator)
    spec = importlib.util.spec_from_file_location("evaluator", evaluator, loader=loader)
    assert spec
    module = sys.modules["evaluator"] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    cascading = thresholds is not None and hasattr(module, "evaluate_stage1")
    first = module.evaluate_stage1 if cascading else module.evaluate
    extras = {"temp_dir": str(_SCRATCH)} if "temp_dir" in inspect.signature(first).parameters else {}
    metrics, artifacts = _unpacked(first(program, **extras))
    for number, threshold in zip((2, 3), thresholds or () if cascading else (), strict=False):
        stage = getattr(module, f"evaluate_stage{number}", None)
        if not stage or not (_fitness(metrics, ["error"]) or 0) >= threshold or _failure(metrics, artifacts, ["error"]):
            break
        _stages.append(number)
        try:
            later, more = _unpacked(stage(program))
        except Exception as error:
            metrics[f"stage{number}_passed"], artifacts["error"] = 0.0, repr(error)
            break
        metrics = {
            name: value for name, value in (metrics | later).items() if isinstance(value, Real) and name != "error"
        }
        artifacts |= _errors(later) | more
    return _judged(metrics, artifacts, features)


def _script(evaluator: str, program: str) -> dict[str, Any]:
    """Run SkyDiscover's evaluate.sh, which was written for a container that has its folder at /benchmark."""
    text = re.sub(r"(?<![\w.})])/benchmark\b", lambda _: os.getcwd(), Path(evaluator).read_text("utf-8-sig"))
    done = subprocess.run(["bash", "-c", text, evaluator, program, "train"], stdout=subprocess.PIPE, check=False)
    try:
        answer = json.loads(done.stdout)
        metrics, artifacts = dict(answer.get("metrics") or {}), dict(answer.get("artifacts") or {})
        metrics["combined_score"] = answer.get("combined_score", metrics.get("combined_score"))
    except (ValueError, TypeError, AttributeError):
        return {"invalid": f"{Path(evaluator).name} printed no JSON object\n{_log_tail()}"}
    if answer.get("status", "success") != "success":
        return {"invalid": f"the evaluator's status is {answer['status']}\n{_feedback(artifacts) or _log_tail()}"}
    return _judged(metrics, artifacts, [])


def _judged(metrics: dict[str, Any], artifacts: dict[str, Any], features: list[str]) -> dict[str, Any]:
    fitness = _fitness(metrics, features)
    if reason := _failure(metrics, artifacts, features):
        rest = _feedback({name: value for name, value in artifacts.items() if value != reason})
        return {"invalid": f"{reason}\n{rest or _log_tail()}"}
    return _result(metrics, fitness, _feedback(artifacts) or ("" if fitness else _log_tail()))


def _failure(metrics: Mapping[str, Any], artifacts: Mapping[str, Any], ignored: list[str]) -> str | None:
    """Their evaluators report a failure as 0 or as a small negative code, which would beat an honest negative score."""
    fitness, errors = _fitness(metrics, ignored), _errors({**artifacts, **metrics})
    if fitness is None:
        return next(iter(errors.values()), "the evaluator returned no number")
    if fitness > 0:
        return None
    if errors:
        return errors.get("error") or next(iter(errors.values()))
    both = {**artifacts, **metrics}
    if any(both.get(name) is True for name in ("timeout", "timed_out", "timeout_occurred")):
        return "the evaluator reported a timeout"
    stderr = str(artifacts.get("stderr") or "").strip()
    if "Traceback" in stderr or (stderr and fitness == 0 and "warning" not in stderr.lower()):
        return stderr
    texts = [text for name in ("message", "status", "reason") if isinstance(text := both.get(name), str)]
    if failed := list(filter(_FAILURE_TEXT.search, texts)):
        return failed[0]
    if fitness == 0 and "Traceback (most recent call last)" in _log_tail(20_000):
        return "the evaluator printed a traceback, and gave 0"
    # Beside a combined score, a numeric "error" is a measurement.
    flagged = both.get("error") is True or (fitness == 0 and "error" in metrics and "combined_score" not in metrics)
    return "the evaluator reported an error" if flagged else None


def _errors(table: Mapping[str, Any]) -> dict[str, str]:
    texts = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for name, value in table.items()
        if _ERROR_KEY.fullmatch(str(name)) and isinstance(value, str | bytes | BaseException)
    }
    return {name: text for name, text in texts.items() if not re.fullmatch(r"(?i)\s*(none|null|[-+.\de]*)\s*", text)}


def _feedback(artifacts: Mapping[str, Any]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in artifacts.items() if not isinstance(value, bytes))


def _unpacked(result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    given = getattr(result, "metrics", result)
    metrics, artifacts = dict(given) if isinstance(given, Mapping) else {}, getattr(result, "artifacts", None)
    if isinstance(metrics.get("artifacts"), Mapping):
        artifacts = metrics.pop("artifacts")
    return metrics, dict(artifacts or {})


def _fitness(metrics: Mapping[str, Any], ignored: list[str]) -> float | None:
    if "combined_score" in metrics:
        return None if metrics["combined_score"] is None else float(metrics["combined_score"])
    values = [value for name, value in metrics.items() if name not in ignored and not isinstance(value, bool)]
    numbers = [float(value) for value in values if isinstance(value, Real) and not math.isnan(value)]
    return fmean(numbers) if numbers else None


def _result_files(evaluator: str, program: str, arguments: dict[str, Any]) -> dict[str, Any]:
    results = _SCRATCH / ".results"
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


def _log_tail(size: int = 1000) -> str:
    sys.stdout.flush()
    return _LOG.read_bytes()[-size:].decode(errors="replace") if _LOG.exists() else ""


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
