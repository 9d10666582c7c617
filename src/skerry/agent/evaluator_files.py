"""The code that scores a program, wherever it lies, and the history that holds it."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from skerry.agent.access import real_paths
from skerry.evaluators.dependencies import named_paths, words_in
from skerry.evaluators.hashing import is_users_file
from skerry.evolve.problem import Problem


def evaluator_files(problem: Problem) -> set[Path]:
    """The evaluator's file, with the user's files and packages that it names, even if it has not yet used them."""
    if not isinstance(problem.evaluate, Path):
        return _loaded_modules(problem)
    folders = [problem.evaluate.parent, *filter(is_users_file, real_paths(sys.path))]
    named, words = named_paths(words_in(problem.evaluate), folders)
    files = {problem.evaluate, *filter(os.path.isfile, named), *_packages(words, {*folders, *named})}
    return set(real_paths(files))


def compiled(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the folders in which Python keeps the bytecode of these modules."""
    return (path.with_name("__pycache__") for path in paths if path.suffix == ".py")


def checkouts_around(path: Path) -> list[Path]:
    """The git work trees that hold a path, the nearest first."""
    return [folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")]


def histories(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the folders of version control above these paths, and those that a linked work tree points to."""
    for folder in {folder for path in paths for folder in (path, *path.parents)}:
        yield from (folder / name for name in (".git", ".hg", ".svn", ".jj"))
        with suppress(OSError):
            yield (linked := folder / (folder / ".git").read_text().removeprefix("gitdir:").strip())
            yield linked / (linked / "commondir").read_text().strip()


def _loaded_modules(problem: Problem) -> set[Path]:
    """A function may use any module of the script that made the problem."""
    files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    for function in (problem.evaluate, problem.holdout, problem.benchmark, *problem.stages):
        if code := getattr(function, "__code__", None):
            files.append(code.co_filename)
    if "ipykernel" in sys.modules:
        files += map(str, Path.cwd().glob("*.ipynb"))
    return set(filter(is_users_file, real_paths(file for file in files if isinstance(file, str))))


def _packages(words: set[str], folders: set[Path]) -> Iterator[Path]:
    for name in filter(str.isidentifier, {re.split(r"[./]", word)[0] for word in words}):
        markers = [folder / name / "__init__.py" for folder in folders]
        with suppress(ImportError, ValueError):  # An editable install is on no search path.
            if (spec := find_spec(name)) and spec.origin and spec.submodule_search_locations:
                markers.append(Path(spec.origin))
        yield from (marker.parent for marker in markers if os.path.isfile(marker) and is_users_file(marker))
