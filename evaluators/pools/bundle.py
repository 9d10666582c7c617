"""A problem with its files, packed to be opened on another machine.

Ray's `runtime_env` cannot replace this, because it uploads a local folder only in `ray.init`. That call has already
been made when the caller connected to Ray first, and one connection may serve several problems.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from skerry.evaluators.registry import kind_of
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import DATABASE

MAX_MEGABYTES = 256
Files = dict[str, tuple[bytes, int]]  # Each relative path maps to the file's content and mode.


@dataclass(frozen=True)
class Bundle:
    """A problem and the contents of its folder, in a form that Ray's object store can send to any node."""

    problem: Problem
    files: Files

    @classmethod
    def pack(cls, problem: Problem, max_megabytes: int = MAX_MEGABYTES) -> "Bundle":
        """Read the problem's folder, without hidden files, virtual environments, runs and files that hold keys."""
        paths = _files_in(problem.folder) if problem.folder else []
        secrets = kind_of(problem).secrets
        paths = [path for path in paths if path not in secrets]
        if sum(path.stat().st_size for path in paths) > max_megabytes * 2**20:
            raise InputError(
                f"The files in {problem.folder} pass the limit of {max_megabytes} MB that can be sent to a cluster. "
                "Put large data on a disk that the nodes share."
            )
        return cls(problem, _read(paths, problem.folder))

    def unpack(self, folder: Path) -> Problem:
        """Write the files into `folder`, and return the problem with its evaluator's path pointing there."""
        _write(self.files, folder)
        problem = self.problem
        if not isinstance(problem.evaluate, Path):
            return problem
        return kind_of(problem).with_evaluator_at(folder / os.path.relpath(problem.evaluate, problem.folder))


@dataclass(frozen=True)
class GrantedData:
    """The data that candidates find by a relative path, packed for nodes that do not have it."""

    grants: Sandbox
    names: dict[str, Path]
    copies: dict[Path, Files]

    @classmethod
    def pack(cls, problem: Problem, grants: Sandbox, max_megabytes: int = MAX_MEGABYTES) -> "GrantedData":
        """Read each such grant that still fits. The others must lie on a disk that the nodes share."""
        names, copies, room = kind_of(problem).data_names(grants), {}, max_megabytes * 2**20
        for grant in sorted(filter(Path.exists, set(names.values()))):
            # A copy of a folder around the problem's would hold the evaluator where nothing hides it.
            if not problem.folder or grant not in problem.folder.parents:
                paths = _files_in(grant) if grant.is_dir() else [grant]
                if (size := sum(path.stat().st_size for path in paths)) <= room:
                    copies[grant], room = _read(paths, grant.parent), room - size
        return cls(grants, names, copies)

    def unpack(self, folder: Path) -> Sandbox:
        """Write what this machine lacks into `folder`, and return the grants with their paths pointing there."""
        moved = {}
        for number, (grant, files) in enumerate(self.copies.items()):
            if not os.path.exists(grant):
                moved[grant] = folder / str(number) / grant.name
                _write(files, moved[grant].parent)
                if not files:
                    moved[grant].mkdir(parents=True)
        read = tuple(moved.get(path, path) for path in self.grants.read)
        read_as = tuple((name, moved.get(path, path)) for name, path in self.names.items())
        return self.grants.model_copy(update={"read": read, "read_as": read_as})


def _files_in(root: Path) -> list[Path]:
    paths = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if _is_bundled(Path(folder, name))]
        paths += [path for name in names if _is_bundled(path := Path(folder, name)) and path.is_file()]
    return paths


def _read(paths: list[Path], root: Path | None) -> Files:
    return {os.path.relpath(path, root): (path.read_bytes(), path.stat().st_mode) for path in paths}


def _write(files: Files, folder: Path) -> None:
    for name, (content, mode) in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(mode)


def _is_bundled(path: Path) -> bool:
    hidden = path.name.startswith(".") or path.name == "__pycache__"
    return not hidden and not any((path / marker).exists() for marker in (DATABASE, "pyvenv.cfg"))
