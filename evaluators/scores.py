"""Turning whatever an evaluator returns into a score and strict JSON."""

import hashlib
import json
import math
import reprlib
import sys
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from statistics import mean
from typing import Any

import numpy as np

from skerry.evolve.cases import MAX_CASES
from skerry.evolve.errors import Invalid
from skerry.evolve.system.files import storable
from skerry.evolve.system.secrets import masked
from skerry.evolve.types import Evaluation, Outcome

MAX_FEEDBACK_CHARACTERS = 4000
MAX_METRICS_CHARACTERS = 4000
_SHORT_METRIC_CHARACTERS = 100
_MAX_CASE_NAME_CHARACTERS = 100
_RESERVED = ("score", "feedback", "signature", "solution")


def evaluation_of(result: Any, objectives: Mapping[str, str], features: Sequence[str] = ()) -> Evaluation:
    """Turn an evaluator's number or dict into an Evaluation. A missing or non-finite score raises Invalid."""
    if not isinstance(result, Mapping):
        result = {"score": result}
    if cases := _cases_in(result.get("cases")):
        result = {name: value for name, value in result.items() if name != "cases"}
        if "score" not in result and next(iter(objectives), "score") == "score":
            result["score"] = _mean_of(cases)
        if len(cases) > MAX_CASES:
            result["cases_dropped"] = len(cases) - MAX_CASES
    score_name = "score" if "score" in result else next(iter(objectives), "score")
    score, *others = (_finite(result, name) for name in (score_name, *objectives))
    metrics = {storable(str(name)): plain(value) for name, value in result.items() if name not in _RESERVED}
    solution = result.get("solution")
    return Evaluation(
        Outcome.OK,
        score,
        _capped(metrics, {*objectives, *features}),
        clipped(result.get("feedback")),
        signature_of([score, *others, result.get("signature"), *sorted(cases.items())]),
        None if solution is None else json.dumps(plain(solution), separators=(",", ":")),
        cases=dict(islice(cases.items(), MAX_CASES)),
    )


def signature_of(values: Any) -> str:
    """Hash values with floats rounded to 12 digits, so that rounding error does not count as new behaviour."""
    rounded = json.loads(json.dumps(plain(values)), parse_float=lambda text: float(f"{float(text):.12g}"))
    return hashlib.blake2b(repr(rounded).encode(), digest_size=8).hexdigest()


def clipped(feedback: Any) -> str:
    """Turn any feedback into text that can be stored, cut to the length limit. None becomes empty text."""
    return "" if feedback is None else storable(masked(str(feedback))[:MAX_FEEDBACK_CHARACTERS])


def plain(value: Any) -> Any:
    """Convert a value to strict JSON data. NaN and infinity become None, and unknown objects become their text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value) if int(value).bit_length() < 4096 else None
    if isinstance(value, Real | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {storable(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    return storable(str(value))


def _cases_in(table: Any) -> dict[str, float | None]:
    """Read a table of names and numbers, in which a case without a finite score is None. Anything else is a metric."""
    table = table.to_dict() if type(table).__name__ == "Series" else table
    if not isinstance(table, Mapping):
        return {}
    scores = {_case_name(storable(str(name))): plain(_unwrapped(score)) for name, score in table.items()}
    if not all(score is None or isinstance(score, int | float) for score in scores.values()):
        return {}
    return {
        name: None if score is None or abs(score) > sys.float_info.max else float(score) + 0.0
        for name, score in scores.items()
    }


def _case_name(name: str) -> str:
    """A long name, such as a whole question, is cut. Its hash keeps it apart from others that begin alike."""
    is_long = len(name) > _MAX_CASE_NAME_CHARACTERS
    return f"{name[:_MAX_CASE_NAME_CHARACTERS]}... {signature_of(name)}" if is_long else name


def _mean_of(cases: Mapping[str, float | None]) -> float:
    """A mean that left out the failed cases would reward failing the hard ones."""
    if failed := [name for name, score in cases.items() if score is None]:
        raise Invalid(f"the case {failed[0]!r} has no finite score")
    return mean(score for score in cases.values() if score is not None)


def _unwrapped(value: Any) -> Any:
    return value.item() if hasattr(value, "item") and getattr(value, "shape", None) in ((), (1,)) else value


def _capped(metrics: dict[str, Any], needed: Collection[str]) -> dict[str, Any]:
    """Keep the numbers that the search needs, then short metrics, then long ones, for as long as there is room."""
    if len(json.dumps(metrics)) <= MAX_METRICS_CHARACTERS:
        return metrics
    sizes = {name: len(json.dumps({name: value})) for name, value in metrics.items()}
    kept, room = {}, MAX_METRICS_CHARACTERS
    for name in sorted(metrics, key=lambda name: (name not in needed, sizes[name] > _SHORT_METRIC_CHARACTERS)):
        if sizes[name] <= room or (name in needed and isinstance(metrics[name], Real)):
            kept[name] = metrics[name]
            room -= sizes[name]
    return kept | {"metrics_dropped": len(metrics) - len(kept)}


def _finite(result: Mapping[str, Any], name: str) -> float:
    if name not in result:
        hint = ', and its "cases" are not a table of names and numbers' if "cases" in result else ""
        raise Invalid(f'the evaluator returned no "{name}"{hint}')
    value = _unwrapped(result[name])
    try:
        if isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value):
            return float(value) + 0.0  # -0.0 is 0.0
    except OverflowError:
        raise Invalid(f"the {name} is too large") from None
    raise Invalid(f"the {name} is {reprlib.repr(value)}, which is not a finite number")
