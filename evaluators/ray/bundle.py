"""A problem with its files, packed to be opened on another machine.

Ray's `runtime_env` cannot replace this, because it uploads a local folder only in `ray.init`. That call has already
been made when the caller connected to Ray first, and one connection may serve several problems.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import DATABASE

MAX_MEGABYTES = 256


@dataclass(frozen=True)
class Bundle:
    """A problem and the contents of its folder, in a form that Ray's object store can send to any node."""

    problem: Problem
    files: dict[str, tuple[bytes, int]]  # Each relative path maps to the file's content and mode.

    @classmethod
    def pack(cls, problem: Problem, max_megabytes: int = MAX_MEGABYTES) -> "Bundle":
        """Read the problem's folder, without hidden files, virtual environments, runs and files that hold keys."""
        paths = []
        for folder, subfolders, names in os.walk(problem.folder) if problem.folder else ():
            subfolders[:] = [name for name in subfolders if _is_bundled(Path(folder, name))]
            paths += [path for name in names if _is_bundled(path := Path(folder, name)) and path.is_file()]
        if isinstance(problem, ForeignProblem):
            paths = [path for path in paths if path not in problem.secrets]
        if sum(path.stat().st_size for path in paths) > max_megabytes * 2**20:
            raise InputError(
                f"The files in {problem.folder} pass the limit of {max_megabytes} MB that can be sent to a cluster. "
                "Put large data on a disk that the nodes share."
            )
        return cls(
            problem, {os.path.relpath(path, problem.folder): (path.read_bytes(), path.stat().st_mode) for path in paths}
        )

    def unpack(self, folder: Path) -> Problem:
        """Write the files into `folder`, and return the problem with its evaluator's path pointing there."""
        for name, (content, mode) in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode)
        problem = self.problem
        if not isinstance(problem.evaluate, Path):
            return problem
        evaluator = folder / os.path.relpath(problem.evaluate, problem.folder)
        if isinstance(problem, ForeignProblem):
            return replace(problem, evaluate=evaluator, harness=replace(problem.harness, evaluator=evaluator))
        return replace(problem, evaluate=evaluator)


def _is_bundled(path: Path) -> bool:
    hidden = path.name.startswith(".") or path.name == "__pycache__"
    return not hidden and not any((path / marker).exists() for marker in (DATABASE, "pyvenv.cfg"))
