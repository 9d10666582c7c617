"""Finding a problem: by a built-in name, or in a folder of ours or of another engine."""

from os import PathLike, fspath
from pathlib import Path

from skerry.evaluators.foreign import read_foreign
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


def find_problem(problem: "Problem | str | PathLike[str]") -> Problem:
    """Resolve a name or a folder to a Problem. A user's own folder wins over a built-in problem of the same name."""
    if isinstance(problem, Problem):
        return problem
    if not isinstance(problem, str | PathLike):
        raise InputError("A problem is a built-in name, a folder, or a skerry.Problem(seed, evaluate).")
    name, path = fspath(problem), Path(problem).expanduser()
    if name in built_in_names() and not any(path.glob("evaluat*.py")):
        return built_in(name)
    if path.is_file():
        raise InputError(f"{path} is a file. Name the problem's folder, such as {path.parent}.")
    if not path.is_dir():
        raise InputError(f"{name} is neither a folder nor a built-in problem. {suggestion(name, built_in_names())}")
    return read_foreign(path) or read_folder(path)


def location_of(problem: Problem) -> str | None:
    """Return the name or path from which `find_problem` loads this problem, or None if it was made in Python."""
    if problem.folder is None:
        return None
    return problem.name if problem.folder.parent == _BUILT_IN.resolve() else str(problem.folder)
