"""The settings that a run remembers, and what becomes of them when it is resumed with others."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import UNSET, Layer, flattened, merge, without
from skerry.evolve.config.plugins import STORED_PREFIX, stored_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.problem import Problem
from skerry.evolve.store.reader import stored_meta

_OF_THE_MODEL = {"adapter": UNSET, "api": dict.fromkeys(("input_price", "output_price", "cached_input_price"), UNSET)}
_OF_THE_SERVER = {"api": {"key_env": UNSET}}


def with_remembered(folder: Path, problem: Problem, given: Layer) -> Layer:
    """All that the run in the folder was ever given, beneath what it is given now.

    Defaults, presets and strategies are not remembered as values, so that they can follow a new model or strategy.
    """
    if not (effective := stored_meta(folder, "settings")):
        return given
    record = stored_meta(folder, "given")
    remembered = record["settings"] if record else _differences(effective, STRATEGIES.get(effective["strategy"], {}))
    # A value that was changed in the problem's own file is given anew.
    edited = _differences(as_json(problem.settings), record["by_problem"]) if record else {}
    new = merge(edited, given)
    if new.get("strategy", effective["strategy"]) != effective["strategy"]:
        remembered = without(remembered, STRATEGIES.get(new["strategy"], {}))
    return merge(remembered, _functions_in(remembered), _left_behind(effective, new), new)


def record_of(problem: Problem, given: Layer) -> dict[str, Any]:
    """What is stored, so that a later resume can tell what was given."""
    return {"settings": as_json(given), "by_problem": as_json(problem.settings)}


def describe_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """A line for each setting whose value differs. A setting that an older release lacked had its default."""
    old, new = flattened(merge(as_json(Settings().model_dump()), before)), flattened(merge(after))
    return [
        f"Changed {key}: {_shown(old.get(key))} -> {_shown(new.get(key))}"
        for key in {**new, **old}
        if old.get(key) != new.get(key)
    ]


def as_json(layer: Mapping[str, Any]) -> Layer:
    """The layer as it is stored, with paths as text and functions as their names."""
    return dict(to_jsonable_python(layer, fallback=lambda value: stored_name(value) if callable(value) else str(value)))


def _left_behind(effective: Mapping[str, Any], new: Mapping[str, Any]) -> Layer:
    """A price belongs to its model and a key to its server, so neither follows a change to another."""
    layer: Layer = {}
    if (str(new.get("api_base", effective["api_base"] or "")).rstrip("/") or None) != effective["api_base"]:
        # A local model's name means nothing to a server, nor the other way round.
        moves = not (new["api_base"] and effective["api_base"])
        layer = merge(_OF_THE_SERVER, {"model": UNSET, **_OF_THE_MODEL} if moves and "model" not in new else {})
    if (model := new.get("model", effective["model"])) != effective["model"]:
        untrainable = model == NO_MODEL or str(model).startswith(STORED_PREFIX)
        layer = merge(layer, _OF_THE_MODEL, {"rl": {"enabled": UNSET}} if untrainable else {})
    before, after = effective.get("teacher", {}), new.get("teacher", {})
    for key, its_own in (("name", _OF_THE_MODEL), ("api_base", _OF_THE_SERVER)):
        if key in after and str(after[key]).rstrip("/") != before.get(key):
            layer = merge(layer, {"teacher": its_own["api"]})
    return layer


def _functions_in(remembered: Layer) -> Layer:
    """Only the names of Python functions are stored, so their settings go back to the defaults."""
    return {
        section: {key: UNSET}
        for section, key in (("rl", "reward"), ("islands", "selection"), ("research", "function"))
        if str(remembered.get(section, {}).get(key)).startswith(STORED_PREFIX)
    }


def _differences(layer: Mapping[str, Any], other: Mapping[str, Any]) -> Layer:
    """The part of a layer that the other does not hold already."""
    differences: Layer = {}
    for key, value in layer.items():
        if isinstance(value, Mapping) and isinstance(other.get(key), Mapping):
            differences[key] = _differences(value, other[key])
        elif key not in other or other[key] != value:
            differences[key] = value
    return differences


def _shown(value: object) -> str:
    return "unset" if value is None else f"{json.dumps(value, ensure_ascii=False):.200}"
