"""Another engine's YAML file, and the record of which of its settings were used."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text

_MAX_KEYS = 10_000  # A few aliases can stand for any number of keys.


class Configuration:
    """A YAML file flattened to dotted keys. Taking a key removes it, so `left` ends up with the unused ones."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        try:
            self.table = (yaml.safe_load(read_text(path).expandtabs(2)) if path else None) or {}
            keys = list(islice(_flattened(self.table), _MAX_KEYS + 1))
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from None
        if not isinstance(self.table, dict) or len(keys) > _MAX_KEYS:
            raise InputError(f"{path} must hold keys and values, and at most {_MAX_KEYS:,} of them.")
        self.left: dict[str, Any] = dict(keys)

    def take(self, key: str, default: Any = None, kind: Any = Any) -> Any:
        """Remove a key and return its value as this type. A value of another type stays, and `default` is returned."""
        try:
            value = default if self.left.get(key) is None else TypeAdapter(kind).validate_python(self.left[key])
        except ValidationError:
            return default
        self.left.pop(key, None)
        return value

    def take_table(self, prefix: str) -> dict[str, Any]:
        """Remove all the keys under `prefix`, and return their values by the rest of each key."""
        return {
            key.removeprefix(f"{prefix}."): self.take(key) for key in list(self.left) if key.startswith(f"{prefix}.")
        }

    def take_all(self, names: Mapping[str, str]) -> Layer:
        """Build a settings layer from a map of the file's keys to Skerry's.

        An invalid value stays in `left`, and so does the second of two keys for one setting.
        """
        layers: dict[str, Layer] = {}
        for theirs, ours in names.items():
            section, _, name = ours.rpartition(".")
            layer = {section: {name: self.left.get(theirs)}} if section else {name: self.left.get(theirs)}
            if theirs in self.left and ours not in layers and is_valid(layer):
                layers[ours] = layer
                self.take(theirs)
        return merge(*layers.values())


def is_valid(layer: Mapping[str, Any]) -> bool:
    """Tell whether a settings layer would pass validation by itself."""
    try:
        validate(layer)
    except InputError:
        return False
    return True


def _flattened(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(table, dict):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from _flattened(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value
