"""Starting a fork server, with a clean environment and the list of what candidates may read."""

import json
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from skerry.evaluators.sandbox.data import Layout
from skerry.evaluators.sandbox.environment import installed_paths, own_variables, passed_variables
from skerry.evaluators.sandbox.interpreter import find_interpreter
from skerry.evaluators.sandbox.spec import CHANNEL, Spec
from skerry.evolve.config.sandbox_settings import Limits, Sandbox
from skerry.evolve.errors import InputError

_PACKAGE = Path(__file__).parents[2]
BUILT_IN_PROBLEMS = (_PACKAGE / "problems").resolve()


def fork_server_spec(
    limits: Limits,
    grants: Sandbox,
    scratch: str,
    *,
    hidden: Iterable[Path],
    preload: Sequence[str],
    evaluators: Collection[Path],
    layout: Layout,
    tools: Sequence[Path] = (),
) -> Spec:
    """Describe a fork server that will create the folder `scratch`, and remove it at the end.

    Candidates cannot read the paths in `hidden`, nor an editable install that holds one of them or of the files in
    `evaluators`. The modules in `preload` are imported once, before any fork.
    """
    for path in grants.read:
        if not path.exists():
            raise InputError(f"sandbox.read names {path}, which does not exist.")
    interpreter = find_interpreter(grants.python)
    closed = [*(path.resolve() for path in hidden), BUILT_IN_PROBLEMS]
    inside = {path for path in (*interpreter.editable, *interpreter.searched) if _is_inside(path, closed)}
    packages = [
        package
        for package in interpreter.editable
        if package not in inside and not any(_is_inside(path, [package]) for path in (*closed, *evaluators))
    ]
    paths = [*installed_paths(grants, interpreter), *packages, *map(str, (*grants.read, *tools))]
    unloadable = {Path(package).stem for package in inside.intersection(interpreter.editable)}
    return Spec(
        **limits.model_dump(exclude={"evaluator_seconds"}),
        evaluator_seconds=limits.evaluator_limit,
        # A link is listed beside its target, so that the folder which holds the link is not covered.
        readable=sorted({name for path in paths if os.path.exists(path) for name in (path, os.path.realpath(path))}),
        listable=[folder for folder in interpreter.searched if folder not in inside],
        hidden=list(map(str, (*closed, Path.home().resolve()))),
        preload=[] if grants.python else [name for name in preload if name.partition(".")[0] not in unloadable],
        network=grants.network,
        gpu=grants.gpu,
        disable=list(grants.disable),
        scratch=scratch,
        directory=os.path.normpath(os.path.join(scratch, layout.directory)),
        links=layout.links,
        variables=own_variables(limits, grants, interpreter, scratch),
        command=interpreter.guest_command(CHANNEL) if grants.python else [],
    )


def start_fork_server(spec: Spec, grants: Sandbox, *, control: int, clock: int, worker: int) -> subprocess.Popen[bytes]:
    """Start a fork server for the worker with this pid. It lives until the other end of `control` closes."""
    # The server runs in Skerry's interpreter, and takes on the candidates' variables once it has started.
    passed = passed_variables(grants)
    installed = str(_PACKAGE.parent) in (*site.getsitepackages(), site.getusersitepackages())
    own = [] if installed else [str(_PACKAGE.parent)]
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [*own, None if grants.python else passed.get("PYTHONPATH")])),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with tempfile.TemporaryFile(buffering=0) as given:  # The lists of paths can be too long for a command line.
        given.write(json.dumps(spec._asdict()).encode())
        given.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, *map(str, (control, clock, worker, given.fileno()))],
            env=passed | spec.variables | variables,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[control, clock, given.fileno()],
            start_new_session=True,
        )


def _is_inside(path: str | Path, folders: Iterable[str | Path]) -> bool:
    return any(Path(path).resolve().is_relative_to(Path(folder).resolve()) for folder in folders)
