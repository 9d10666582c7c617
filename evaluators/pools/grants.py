"""What a problem means for its sandbox: the names by which data is found, and the files that must stay secret."""

import inspect
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from skerry.evaluators.kinds import WorkerSetup
from skerry.evaluators.sandbox import data
from skerry.evaluators.sandbox.hints import Access
from skerry.evaluators.sandbox.launch import BUILT_IN_PROBLEMS, fork_server_spec
from skerry.evaluators.sandbox.spec import Spec
from skerry.evolve.code.blocks import split_files
from skerry.evolve.problem import Problem


def sandbox_of(problem: Problem, setup: WorkerSetup, hidden: Sequence[Path], scratch: str) -> tuple[Spec, Access]:
    """Describe a problem's sandbox, to its fork server and to `with_hint`."""
    grants, evaluators = setup.settings.sandbox, _evaluator_files(problem)
    folder = (problem.folder or Path.cwd()).resolve()
    secrets = [*({path.resolve() for path in hidden} - {folder}), *evaluators, BUILT_IN_PROBLEMS]
    files = {name for seed in problem.seeds for name in split_files(seed, problem.filename)}
    layout = data.plan(setup.data, files, secrets)
    spec = fork_server_spec(
        setup.settings.limits,
        grants,
        scratch,
        hidden=hidden,
        preload=setup.preload,
        evaluators=evaluators,
        layout=layout,
        tools=setup.tools,
    )
    withheld = os.environ.keys() - {*spec.variables, *grants.env}
    readable = [Path(path) for path in spec.readable]
    return spec, Access(folder, Path(spec.directory), readable, secrets, withheld, grants.network, grants.gpu)


def _evaluator_files(problem: Problem) -> list[Path]:
    if isinstance(problem.evaluate, Path):
        return [problem.evaluate.resolve()]
    files = []
    for function in filter(callable, (problem.evaluate, problem.holdout, problem.benchmark, *problem.stages)):
        defined = inspect.unwrap(function.func if isinstance(function, partial) else function)
        with suppress(TypeError, OSError):  # It was not defined in a file.
            files.append(Path(inspect.getfile(defined if inspect.isroutine(defined) else type(defined))).resolve())
    return files
