"""What a problem means for its sandbox: the names by which data is found, and the files that must stay secret."""

import inspect
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.sandbox import data
from skerry.evaluators.sandbox.hints import Access
from skerry.evaluators.sandbox.launch import BUILT_IN_PROBLEMS, fork_server_spec
from skerry.evaluators.sandbox.spec import Spec
from skerry.evolve.code.blocks import split_files
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem


def sandbox_of(
    problem: Problem, settings: Settings, scratch: str, hidden: Sequence[Path], preload: Sequence[str]
) -> tuple[Spec, Access]:
    """Describe a problem's sandbox, to its fork server and to `with_hint`."""
    grants, evaluators = settings.sandbox, _evaluator_files(problem)
    folder = (problem.folder or Path.cwd()).resolve()
    secrets = [*({path.resolve() for path in hidden} - {folder}), *evaluators, BUILT_IN_PROBLEMS]
    files = {name for seed in problem.seeds for name in split_files(seed, problem.filename)}
    layout = data.plan(data_names(problem, grants), files, secrets)
    spec = fork_server_spec(
        settings.limits, grants, scratch, hidden=hidden, preload=preload, evaluators=evaluators, layout=layout
    )
    withheld = os.environ.keys() - {*spec.variables, *grants.env}
    readable = [Path(path) for path in spec.readable]
    return spec, Access(folder, Path(spec.directory), readable, secrets, withheld, grants.network, grants.gpu)


def data_names(problem: Problem, grants: Sandbox) -> dict[str, Path]:
    """Map each relative path by which a candidate finds granted data to that data.

    A grant has the name that the user wrote, and also its path in the problem's folder if it lies there. For a
    problem that was made in Python, that folder is the working directory.
    """
    folder = problem.folder or Path.cwd()
    names = {os.path.relpath(path, folder): path for path in grants.read if folder in path.parents}
    names |= {name: path for name, path in grants.read_as if path in grants.read and not os.path.isabs(name)}
    if isinstance(problem, ForeignProblem):  # Its driver provides the folder's own files.
        return {name: path for name, path in names.items() if folder not in (path, *path.parents)}
    return names


def _evaluator_files(problem: Problem) -> list[Path]:
    if isinstance(problem.evaluate, Path):
        return [problem.evaluate.resolve()]
    files = []
    for function in filter(callable, (problem.evaluate, problem.holdout, problem.benchmark, *problem.stages)):
        defined = inspect.unwrap(function.func if isinstance(function, partial) else function)
        with suppress(TypeError, OSError):  # It was not defined in a file.
            files.append(Path(inspect.getfile(defined if inspect.isroutine(defined) else type(defined))).resolve())
    return files
