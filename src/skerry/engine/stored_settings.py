"""The settings that a run remembers, and what becomes of them when it is resumed with others."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import UNSET, Layer, differences, flattened, merge, without
from skerry.evolve.config.plugins import STORED_PREFIX, stored_name
from skerry.evolve.config.servers import addresses, default_key_holder, left_behind
from skerry.evolve.config.services import TINKER, split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.reader import stored_record
from skerry.evolve.store.record import GivenSettings
from skerry.evolve.system.secrets import MASK, masked


def with_stored_settings(folder: Path, problem: Problem, given: Layer) -> Layer:
    """All that the run in the folder was ever given, beneath what it is given now.

    Defaults, presets and strategies are not stored as values, so that they can follow a new model or strategy.
    """
    record = stored_record(folder)
    if not (effective := record.settings):
        return given
    stored, by_problem = dict(record.given["settings"]), record.given["by_problem"]
    # A value that was changed in the problem's own file is given anew.
    edited = {} if by_problem is None else differences(as_json(problem.settings), by_problem)
    new = merge(edited, given)
    if new.get("strategy", effective["strategy"]) != effective["strategy"]:
        stored = without(stored, STRATEGIES.get(new["strategy"], {}))
    layer = merge(stored, _functions_in(stored), _left_behind(effective, new), new)
    _refuse_masks(layer)
    return layer


def record_of(problem: Problem, given: Layer) -> GivenSettings:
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


def _refuse_masks(layer: Layer) -> None:
    """A key in a stored setting comes back from its variable, and the mask must not be used in its place."""
    for key, value in flattened(layer).items():
        if mask := MASK.search(str(value)):
            remedy = f"Set {mask[1]} again, or give" if mask[1] else "Give"
            raise InputError(f"{key} held a key, which the run did not store. {remedy} that setting again.")


def _left_behind(effective: Mapping[str, Any], new: Mapping[str, Any]) -> Layer:
    """What belonged to a model or a server that the run now leaves."""
    layer: Layer = {}
    # A local model's name means nothing to a server, nor the other way round. One with a prefix is never local.
    moves = "api_base" in new and bool(new["api_base"]) != bool(effective["api_base"])
    if moves and "model" not in new and not split_name(effective["model"])[0]:
        layer = {"model": UNSET}
    if (model := (layer | dict(new)).get("model", effective["model"])) != effective["model"]:
        is_frozen = split_name(model)[0] not in ("", TINKER)
        untrainable = model == NO_MODEL or str(model).startswith(STORED_PREFIX) or is_frozen
        layer |= {"adapter": UNSET, "rl": {"enabled": UNSET}} if untrainable else {"adapter": UNSET}
    layer = merge(layer, left_behind(effective, merge(layer, new)))
    if _moves_default_key(effective, merge(effective, layer, new), new):
        layer["default_key"] = False
    return layer


def _moves_default_key(before: Mapping[str, Any], after: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether OPENAI_API_KEY would now go to a server for which the user did not choose it."""
    holder, earlier = default_key_holder(after), default_key_holder(before)
    if not holder or not any(address.url for address in addresses(before).values()):
        return False
    role, table = holder[0], new.get(holder[0])
    return (not earlier or earlier[0] != role) and not (isinstance(table, Mapping) and "key_env" in table)


def _functions_in(stored: Layer) -> Layer:
    """Only the names of Python functions are stored, so their settings go back to the defaults."""
    return {
        section: {key: UNSET}
        for section, key in (("rl", "reward"), ("islands", "selection"), ("research", "function"))
        if str(stored.get(section, {}).get(key)).startswith(STORED_PREFIX)
    }


def _shown(value: object) -> str:
    return "unset" if value is None else f"{masked(json.dumps(value, ensure_ascii=False)):.200}"
