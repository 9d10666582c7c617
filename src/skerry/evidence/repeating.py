"""The commands with which a reviewer repeats a run's measurement on another machine."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from skerry.evolve.config.scoring_settings import Checks, Timing
from skerry.evolve.store.reader import Reader

_PATH = re.compile(r"(?:(?<![\w./:~$})*-])|(?<=\s-[IL])|(?<=:)(?!//))/[\w.@+-]+(?:/[\w.@+-]+)+")
_ON_EVERY_MACHINE = re.compile(r"/(dev|proc|sys|etc|bin|lib|usr)/.*|/tmp/[^/]*")


def check_command(run: Reader, commands: Mapping[str, Any]) -> str:
    """The `skerry check` that judges a working tree as the run judged its programs."""
    # An empty command keeps `check` from choosing one that the run did not have.
    options = [(name, commands[name]) for name in ("benchmark", "test", "build")]
    options += [("holdout", commands["holdout"])] if commands["holdout"] else []
    options += [(name, pattern) for name in ("include", "exclude") for pattern in commands[name]]
    options += [("set", assignment) for assignment in _assignments(run.record.settings)]
    words = (f"--{name} {shlex.quote(portable(value, run))}" for name, value in options)
    return " \\\n  ".join(["skerry check .", *words])


def portable(text: str, run: Reader) -> str:
    """Take out the user's own paths. One in the repository becomes relative, and a program keeps its name."""
    if root := run.record.repository:
        text = text.replace(f"{root}/", "./")

    def shortened(match: re.Match[str]) -> str:
        path = PurePosixPath(match[0])
        if _ON_EVERY_MACHINE.fullmatch(match[0]):
            return match[0]
        return path.name if path.parent.name == "bin" else f"PATH/TO/{path.name}"

    return _PATH.sub(shortened, text)


def _assignments(settings: Mapping[str, Any]) -> Iterator[str]:
    for section, defaults in (("checks", Checks()), ("timing", Timing())):
        for name, default in defaults.model_dump(mode="json").items():
            if (value := settings.get(section, {}).get(name, default)) != default:
                yield f"{section}.{name}={json.dumps(value)}"
