"""What the two formats share: an evaluator that loads the candidate itself, and a YAML file of settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError, Invalid
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text

DRIVER = "skerry_driver.py"
_GUEST = Path(__file__).with_name("guest")
_MAX_KEYS = 1000


@dataclass(frozen=True)
class Harness:
    """The evaluator that Skerry calls for a foreign problem. It has a driver in the sandbox run the real one."""

    engine: str
    evaluator: Path
    filename: str
    options: Mapping[str, Any]
    shims: Mapping[str, str]  # Each module that the evaluator may import maps to the guest file that replaces it.

    def __call__(self, program: Any) -> Any:
        match program.score(self.engine, str(self.evaluator), self.filename, dict(self.options)):
            case {"invalid": reason}:
                raise Invalid(reason)
            case result:
                return result

    def files(self) -> dict[str, str]:
        """Return the text of the driver and the shims, by the path that each has in the sandbox."""
        return {name: read_text(_GUEST / source) for name, source in {DRIVER: "driver.py", **self.shims}.items()}


@dataclass(frozen=True, kw_only=True)
class ForeignProblem(Problem):
    """A problem read from another engine's folder. Its evaluator runs in the sandbox with the candidate.

    `unused` lists the configuration keys that were ignored, and `secrets` the files that may hold API keys.
    """

    harness: Harness
    unused: Sequence[str]
    served: Mapping[str, Any]  # These settings describe the models that the configuration names.
    secrets: Sequence[Path]

    @property
    def notices(self) -> list[str]:
        """Warn that the score can be forged, and name the configuration keys that were ignored."""
        unused = [f"These configuration keys have no meaning here: {', '.join(self.unused)}."] * bool(self.unused)
        return [
            "This evaluator loads the candidate itself, so both run in the sandbox, "
            "and the score is not protected from forgery.",
            *unused,
        ]

    def defaults(self, given: Mapping[str, Any]) -> Layer:
        """Return the folder's settings. Its configured servers are dropped if the user names another model or URL."""
        same_model, same_server = (given.get(key) in (None, self.served.get(key)) for key in ("model", "api_base"))
        if same_model and same_server:
            return merge(self.served, self.settings)
        if given.get("api_base"):
            return merge({key: self.served.get(key) for key in ("model", "sampling")}, self.settings)
        return merge(self.settings)


class Configuration:
    """A YAML file flattened to dotted keys. Taking a key removes it, so `left` ends up with the unused ones."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        try:
            table = yaml.safe_load(read_text(path).expandtabs(2)) if path else None
            self.left: dict[str, Any] = dict(islice(_flattened(table), _MAX_KEYS))
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from None
        if table and not isinstance(table, dict):
            raise InputError(f"{path} must hold keys and values.")

    def take(self, key: str, default: Any = None) -> Any:
        """Remove a key and return its value, or `default` if it is absent or null."""
        value = self.left.pop(key, None)
        return default if value is None else value

    def take_table(self, prefix: str) -> dict[str, Any]:
        """Remove all the keys under `prefix`, and return their values by the rest of each key."""
        return {
            key.removeprefix(f"{prefix}."): self.take(key) for key in list(self.left) if key.startswith(f"{prefix}.")
        }

    def take_all(self, names: Mapping[str, str]) -> Layer:
        """Build a settings layer from a map of the file's keys to Skerry's. An invalid value stays in `left`."""
        layers = []
        for theirs, ours in names.items():
            section, _, name = ours.rpartition(".")
            layer = {section: {name: self.left.get(theirs)}} if section else {name: self.left.get(theirs)}
            if is_valid(layer):
                layers.append(layer)
                self.take(theirs)
        return merge(*layers)


def is_valid(layer: Mapping[str, Any]) -> bool:
    """Tell whether a settings layer would pass validation by itself."""
    try:
        validate(layer)
    except InputError:
        return False
    return True


def _flattened(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items() if isinstance(table, dict) else ():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
