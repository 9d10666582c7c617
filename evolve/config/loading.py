"""Layering settings from files, flags and Python, and explaining what is wrong with them."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from skerry.evolve.config.fields import Section
from skerry.evolve.config.method_settings import Research
from skerry.evolve.config.presets import PRESETS
from skerry.evolve.config.settings import Settings
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.system.files import read_toml

Layer = dict[str, Any]
UNSET = ""  # As in `--set stop.cost=`, this takes a setting back to its default, whatever lies beneath.
# These tables hold the user's own data, in which no key or value has a meaning to Skerry.
_OPAQUE_TABLES = ("parameters", "body")


def merge(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win, key by key. None means "not given", and `rl = false` is short for `rl.enabled`."""
    merged: Layer = {}
    for layer in layers:
        merged = _overlaid(merged, _spelled_out(layer), opaque=False)
    return merged


def _overlaid(below: Any, above: Mapping[str, Any], *, opaque: bool) -> Layer:
    result = dict(below) if isinstance(below, Mapping) else {}
    for key, value in above.items():
        if isinstance(value, Mapping):
            result[key] = _overlaid(result.get(key), value, opaque=opaque or key in _OPAQUE_TABLES)
        elif opaque or value is not None:
            result[key] = value
    return result


def _spelled_out(layer: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**layer, "rl": {"enabled": layer["rl"]}} if isinstance(layer.get("rl"), bool) else layer


def differences(layer: Mapping[str, Any], other: Mapping[str, Any]) -> Layer:
    """The part of a layer that the other does not hold already."""
    found: Layer = {}
    for key, value in layer.items():
        if isinstance(value, Mapping) and isinstance(other.get(key), Mapping):
            found[key] = differences(value, other[key])
        elif key not in other or other[key] != value:
            found[key] = value
    return found


def layer_of(section: Section) -> Layer:
    """The values that were given when these settings were made, without the defaults."""
    values = {name: getattr(section, name) for name in section.model_fields_set}
    return {name: layer_of(value) if isinstance(value, Section) else value for name, value in values.items()}


def with_preset(settings: Settings, automatic: str) -> Settings:
    """The settings above their preset. `automatic` is the one that suits the model, for `preset = "auto"`."""
    name = automatic if settings.preset == "auto" else settings.preset
    return validate(merge(PRESETS.get(name, {}), layer_of(settings), {"preset": name}))


def without(layer: Mapping[str, Any], other: Mapping[str, Any]) -> Layer:
    """The part of a layer about which the other says nothing."""
    return {
        key: without(value, other[key]) if key in other else value
        for key, value in layer.items()
        if key not in other or (isinstance(value, Mapping) and isinstance(other[key], Mapping))
    }


def read_config(path: Path) -> Layer:
    """The checked settings of a TOML file, with its paths taken from its own folder."""
    layer = given_in(path.parent, read_toml(path))
    validate(layer, origin=path)
    return merge(layer, {"agent": {"configured_in": [str(path.resolve())]}}) if "agent" in layer else layer


def parse_assignments(assignments: Iterable[str]) -> Layer:
    """A layer from `section.key=value` texts. A value is TOML, or else a plain string."""
    layers = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, such as islands.count=8, not {assignment!r}.")
        value: Any
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            value = text
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        layers.append(value)
    return merge(*layers)


def anchored(layer: Mapping[str, Any], folder: Path) -> Layer:
    """The layer with its relative paths taken from `folder`."""

    def resolve(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve(item) for item in value]
        is_path = isinstance(value, str | Path) and value != UNSET
        return str((folder / Path(value).expanduser()).resolve()) if is_path else value

    result = merge(layer)
    if isinstance(sandbox := result.get("sandbox"), dict):
        _anchor_sandbox(sandbox, folder)
    for table, key in (
        (result, "adapter"),
        (result.get("prompt"), "templates"),
        (result.get("sandbox"), "read"),
        *((result.get("agent"), key) for key in ("read", "write", "hide")),
        (result.get("advice"), "notes"),
        (result.get("research"), "documents"),
        (result.get("epochs"), "scorer"),
    ):
        if isinstance(table, dict) and key in table:
            table[key] = resolve(table[key])
    _anchor_plugins(result, folder)
    if isinstance(research := result.get("research"), dict) and research.get("command"):
        research["command"] = _anchored_command(research["command"], folder)
    model = result.get("model")
    if isinstance(model, Path) or (
        isinstance(model, str) and model != UNSET and (folder / model / "config.json").is_file()
    ):
        result["model"] = resolve(model)
    return result


def given_in(folder: Path, layer: Mapping[str, Any]) -> Layer:
    """Like `anchored`, and for parameters that name a file too, since an evaluator runs in its own folder."""
    result = anchored(layer, folder)
    parameters = result.get("parameters")
    if isinstance(parameters, dict):
        for name, value in parameters.items():
            if isinstance(value, str | Path) and Path(value).suffix and os.path.isfile(folder / value):
                result["parameters"][name] = str((folder / value).resolve())
    return result


def _anchor_sandbox(sandbox: Layer, folder: Path) -> None:
    if isinstance(python := sandbox.get("python"), str | Path) and python != UNSET:
        # A virtual environment's python is a link, whose target knows nothing of the environment.
        path = folder / Path(python).expanduser()
        sandbox["python"] = str(path.parent.resolve() / path.name)
    read = sandbox["read"] if isinstance(sandbox.get("read"), list | tuple) else [sandbox.get("read")]
    names = [Path(name).expanduser() for name in read if isinstance(name, str | Path) and name != UNSET]
    if relative := [[str(name), str((folder / name).resolve())] for name in names if not name.is_absolute()]:
        sandbox["read_as"] = relative


def _anchored_command(command: Any, folder: Path) -> Any:
    """Words that name files become full paths, so that a run can be resumed from any folder."""
    try:
        words = Research(command=command).command
    except ValidationError:  # It is reported with the other settings.
        return command
    return [str(folder.resolve() / word) if os.path.isfile(folder / word) else word for word in words]


def _anchor_plugins(layer: Layer, folder: Path) -> None:
    def resolve(name: Any) -> Any:
        return str(folder.resolve() / name) if isinstance(name, str) and ".py:" in name else name

    for section, key in (("islands", "selection"), ("rl", "reward"), ("prompt", "operators"), ("research", "function")):
        if isinstance(table := layer.get(section), dict) and key in table:
            value = table[key]
            table[key] = (
                {resolve(name): weight for name, weight in value.items()} if isinstance(value, dict) else resolve(value)
            )


def validate(layer: Mapping[str, Any], origin: Path | None = None, others: Iterable[str] = ()) -> Settings:
    """The layer as settings, above its strategy. `others` are further keys to suggest for a misspelling."""
    try:
        return Settings.model_validate(merge(STRATEGIES.get(str(layer.get("strategy")), {}), _set_only(layer)))
    except ValidationError as error:
        where = f" in {origin}" if origin else ""
        problems = []
        for detail in error.errors():
            key = ".".join(map(str, detail["loc"]))
            if detail["type"] == "extra_forbidden":
                problems.append(f"Unknown setting {key}{where}. {_nearest(key, [*setting_names(), *others])}")
            else:
                reason = detail["msg"].removeprefix("Value error, ")
                reason += "" if reason.endswith((".", "?")) else "."
                problems.append(f"Bad value {detail['input']!r:.80} for {key}{where}: {reason}")
        raise InputError("\n".join(problems)) from None


def _set_only(layer: Mapping[str, Any], prefix: str = "") -> Layer:
    """A key that is no setting stays, so that it is reported."""

    def is_unset(key: str, value: object) -> bool:
        return (
            isinstance(value, str) and value == UNSET and (prefix == "api.body." or f"{prefix}{key}" in setting_names())
        )

    return {
        key: _set_only(value, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in layer.items()
        if not is_unset(key, value)
    }


def flattened(layer: Mapping[str, Any], prefix: str = "") -> Layer:
    """The layer's values, under keys of the form `section.key`."""
    flat: Layer = {}
    for key, value in layer.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def setting_names(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    """Every key, written as `section.key`."""
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from setting_names(type(field.default), f"{prefix}{name}.")


def _nearest(key: str, known: list[str]) -> str:
    section, _, leaf = key.rpartition(".")
    if key in known:
        return f"Put it in its section's table, as {section} = {{{leaf}: ...}}."
    if misplaced := [name for name in known if name.rpartition(".")[2] == leaf]:
        return f"Did you mean {' or '.join(misplaced)}?"
    return suggestion(key, [name for name in known if name.rpartition(".")[0] == section])
