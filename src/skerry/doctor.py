"""What this machine offers, found by trying it."""

import asyncio
import platform
import shutil
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from skerry.catalog import built_in
from skerry.evaluators.pool import LocalPool, usable_cores
from skerry.evolve.config.loading import validate
from skerry.rl.models import hardware
from skerry.rl.models.planning import plan_model
from skerry.terminal import table

_WITHOUT = {
    "landlock": "missing: candidates can read your files. It needs Linux 5.13 or later",
    "seccomp": "missing: system calls are not filtered. It needs Linux and libseccomp",
    "namespaces": "missing, as is usual in Docker. Landlock and seccomp stand in for them",
}


def examine() -> dict[str, Any]:
    """Find this machine's device, sandbox protections and optional packages. It starts a sandbox to test them."""
    device = hardware.choose_device("auto")
    return {
        "skerry": _version("skerry"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "cores": usable_cores(),
        "protections": asyncio.run(_protections()),
        "device": device,
        "gpus": hardware.gpu_count(),
        "dtype": str(hardware.choose_dtype("auto", device)).removeprefix("torch."),
        "default_model": plan_model(validate({}), None, device).model,
        "optional": {name: _version(name) for name in ("vllm", "ray", "tensorboard")} | {"cc": shutil.which("cc")},
    }


def describe(findings: dict[str, Any]) -> str:
    """Format the result of `examine` as a table, which says what follows from each missing protection."""
    protections = [[name, "active" if active else _WITHOUT[name]] for name, active in findings["protections"].items()]
    optional = [[name, found or "not installed"] for name, found in findings["optional"].items()]
    return table(
        [
            ["skerry", f"{findings['skerry']}, Python {findings['python']}, {findings['system']}"],
            *protections,
            [
                "device",
                f"{findings['device']} in {findings['dtype']}; {findings['cores']} cores, {findings['gpus']} GPUs",
            ],
            ["model", findings["default_model"]],
            *optional,
        ]
    )


async def _protections() -> dict[str, bool]:
    problem = built_in("formula")
    async with LocalPool(problem, validate(problem.settings)) as pool:
        return pool.protections


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
