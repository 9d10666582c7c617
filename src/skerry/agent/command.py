"""The user's own scripts that an agent's command runs."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skerry.agent.access import real_paths
from skerry.evolve.code.syntax import imported_modules

_RUNS_THE_NEXT_WORD = re.compile(
    r"[;&|(){]+|(.*/)?(python[\d.]*|(ba|da|z)?sh|node|bun|tsx|ruby|perl|run|env|exec|nice|timeout|source|\.|then|else|do)"
)
_NO_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?(?<!\.)", re.DOTALL)


def scripts_of(command: str) -> Iterator[Path]:
    """Yield the files that the command runs by an absolute path. Its other arguments are not among them."""
    words = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split, is_run = True, True
    with suppress(ValueError):  # The shell reports an open quote.
        for word in (word for word in words if not _NO_PROGRAM.fullmatch(word)):
            path = Path(os.path.expanduser(os.path.expandvars(word)))
            if is_run and path.is_absolute() and os.path.isfile(path):
                yield path
            is_run = bool(_RUNS_THE_NEXT_WORD.fullmatch(word))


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
