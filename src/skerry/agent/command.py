"""The user's own files that an agent's command runs or logs to."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from skerry.agent.access import real_paths
from skerry.evolve.code.syntax import imported_modules

_RUNS_THE_NEXT_WORD = re.compile(
    r"[;&|(){]+|(.*/)?(python[\d.]*|(ba|da|z)?sh|node|bun|tsx|ruby|perl|run|env|exec|nice|timeout|source|\.|then|else|do)"
)
_NO_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?(?<!\.)", re.DOTALL)


def scripts_of(command: str) -> Iterator[Path]:
    """Yield the files that the command runs by an absolute path. Its other arguments are not among them."""
    words = [";", *(word for word in _words(command) if not _NO_PROGRAM.fullmatch(word))]
    run = (word for before, word in pairwise(words) if _RUNS_THE_NEXT_WORD.fullmatch(before))
    return filter(os.path.isfile, _absolute(run))


def logs_of(command: str) -> Iterator[Path]:
    """Yield the files to which the command appends with `>>`, by an absolute path."""
    return _absolute(word for before, word in pairwise(_words(command)) if before == ">>")


def modules_beside(script: Path) -> set[Path]:
    """The Python modules in a script's folder that it imports, directly or through each other."""
    found: set[Path] = set()
    waiting = [script] if script.suffix == ".py" else []
    while waiting:
        with suppress(OSError):
            names = imported_modules(waiting.pop().read_text(errors="replace"))
            modules = set(real_paths(script.with_name(f"{name}.py") for name in names)) - found
            found |= modules
            waiting += modules
    return found


def _words(command: str) -> list[str]:
    words = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    with suppress(ValueError):  # The shell reports an open quote.
        return list(words)
    return []


def _absolute(words: Iterable[str]) -> Iterator[Path]:
    return filter(Path.is_absolute, (Path(os.path.expanduser(os.path.expandvars(word))) for word in words))
