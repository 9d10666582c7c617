"""Finding a problem: by a built-in name, or in a folder of ours or of another engine."""

from collections.abc import Mapping
from itertools import chain
from os import PathLike, fspath
from pathlib import Path

from skerry.evaluators.foreign import read_foreign
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.problem import Problem
from skerry.problem_folder import read_folder

_BUILT_IN = Path(__file__).with_name("problems")


def built_in_names() -> list[str]:
    """List the problems that are installed with Skerry, in alphabetical order."""
    return sorted(path.parent.name for path in _BUILT_IN.glob("*/problem.toml"))


def built_in(name: str) -> Problem:
    """Read a problem that is installed with Skerry. The name must be one of `built_in_names()`."""
    return read_folder(_BUILT_IN / name)


def find_problem(problem: "Problem | str | PathLike[str]", named: Mapping[str, Path] | None = None) -> Problem:
    """Resolve a name or a folder to a Problem. A user's own folder wins over a built-in problem of the same name.

    `named` gives the "program", "evaluator" or "config" of another engine's folder.
    """
    if isinstance(problem, Problem):
        return problem
    if not isinstance(problem, str | PathLike):
        raise InputError("A problem is a built-in name, a folder, or a skerry.Problem(seed, evaluate).")
    name, path, named = fspath(problem), Path(problem).expanduser(), named or {}
    is_built_in = name in built_in_names() and not holds_problem(path) and not ("evaluator" in named and path.is_dir())
    if not is_built_in and path.is_file():
        raise InputError(f"{path} is a file. Name the problem's folder, such as {path.parent}.")
    if not is_built_in and not path.is_dir():
        raise InputError(f"{name} is neither a folder nor a built-in problem. {suggestion(name, built_in_names())}")
    is_ours = (path / "problem.toml").exists() or any(path.glob("seed.*"))
    if not is_built_in and (not is_ours or {"program", "evaluator"} <= named.keys()):
        return read_foreign(path, named) or read_folder(path)
    if named:
        raise InputError(
            f"{name} is in Skerry's own format, and --program, --evaluator and a YAML --config are for others. "
            f"To score a file, use `skerry eval {name} FILE`. To read a folder as theirs, give both of the first two."
        )
    return built_in(name) if is_built_in else read_folder(path)


def holds_problem(folder: Path) -> bool:
    """Tell whether a folder has a problem.toml or an evaluator, of ours or of another engine."""
    return (folder / "problem.toml").exists() or any(chain(folder.glob("evaluat*.py"), folder.glob("eval*/evaluat*.*")))


def location_of(problem: Problem) -> str | dict[str, str] | None:
    """Return the name or path from which `find_problem` loads this problem, or None if it was made in Python.

    For a folder with named files, it is a table of the "folder" and of those files.
    """
    if isinstance(problem, ForeignProblem):
        folder = problem.layout.folder
        files = {role: str(path).removeprefix(f"{folder}/") for role, path in problem.layout.named.items()}
        return {"folder": str(folder), **files} if files else str(folder)
    if problem.folder is None:
        return None
    return problem.name if problem.folder.parent == _BUILT_IN.resolve() else str(problem.folder)
