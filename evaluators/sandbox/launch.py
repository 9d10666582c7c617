"""Starting a fork server, with a clean environment and the list of what candidates may read."""

import json
import os
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from skerry.evaluators.sandbox.spec import Spec
from skerry.evolve.config.sandbox_settings import Limits, Sandbox
from skerry.evolve.errors import InputError

_PACKAGE = Path(__file__).parents[2]
_PREFIX_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_SYSTEM_PATHS = """/usr/local /nix/store /etc/ld.so.cache /etc/localtime /etc/alternatives /etc/os-release
    /etc/fonts /proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu"""
_NETWORK_PATHS = "/etc/resolv.conf /etc/hosts /etc/nsswitch.conf /etc/services /etc/ssl/certs /etc/pki/tls/certs"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "ROCR_VISIBLE_DEVICES")


def fork_server_spec(
    limits: Limits, grants: Sandbox, scratch: str, *, hidden: Iterable[Path], preload: Sequence[str]
) -> Spec:
    """Describe a fork server that will create the folder `scratch`, and remove it at the end.

    Candidates cannot read the paths in `hidden`. The modules in `preload` are imported once, before any fork.
    """
    return Spec(
        **limits.model_dump(exclude={"evaluator_seconds"}),
        evaluator_seconds=limits.evaluator_limit,
        readable=_readable(grants),
        hidden=[str(path.resolve()) for path in (*hidden, _PACKAGE / "problems", Path.home())],
        preload=list(preload),
        network=grants.network,
        gpu=grants.gpu,
        disable=list(grants.disable),
        scratch=scratch,
    )


def start_fork_server(spec: Spec, grants: Sandbox, *, control: int, clock: int, worker: int) -> subprocess.Popen[bytes]:
    """Start a fork server for the worker with this pid. It lives until the other end of `control` closes."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __package__, *map(str, (control, clock, worker)), json.dumps(spec._asdict())],
        env=_environment(grants),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=[control, clock],
        start_new_session=True,
    )


def thread_variables(threads: int) -> dict[str, str]:
    """Return the environment variables that limit OpenMP, BLAS and Numba to this many threads."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def _site_folders() -> list[str]:
    return [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]


def _readable(grants: Sandbox) -> list[str]:
    for path in grants.read:
        if not path.exists():
            raise InputError(f"sandbox.read names {path}, which does not exist.")
    # Only some folders of each prefix, because a project may live in /usr/src, or be its own environment.
    prefixes = {"/", "/usr", sys.prefix, sys.base_prefix}
    paths = [os.path.join(prefix, folder) for prefix in prefixes for folder in _PREFIX_FOLDERS]
    paths += [*_SYSTEM_PATHS.split(), *_site_folders(), sysconfig.get_path("stdlib"), sys.executable]
    paths += [*_NETWORK_PATHS.split() * grants.network, *["/sys"] * grants.gpu, *map(str, grants.read)]
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})


def _environment(grants: Sandbox) -> dict[str, str]:
    environment = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"]),
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        **thread_variables(grants.threads),
    }
    if site.ENABLE_USER_SITE:
        environment["PYTHONUSERBASE"] = site.getuserbase()
    if str(_PACKAGE.parent) not in _site_folders():
        environment["PYTHONPATH"] = str(_PACKAGE.parent)
    passed = ("LD_LIBRARY_PATH", *grants.env, *_GPU_VARIABLES * grants.gpu)
    return environment | {name: os.environ[name] for name in passed if name in os.environ}
