"""What this machine offers, found by trying it."""

import asyncio
import platform
import shutil
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from skerry.catalog import built_in
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.system import extras
from skerry.terminal import table

_EXTRAS = ("torch", "vllm", "ray", "tensorboard", "wandb")
_WITHOUT = {
    "landlock": "missing: candidates can read your files. It needs Linux 5.13 or later",
    "seccomp": "missing: system calls are not filtered. It needs Linux and libseccomp",
    "namespaces": "missing, as is usual in Docker. Landlock and seccomp stand in for them",
}


def examine(given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Find this machine's device, sandbox protections and optional packages. It starts a sandbox to test them.

    `memory` holds the estimate for a local model under the `given` settings, on this GPU or else on common ones.
    """
    settings = validate(given or {})
    local_models = _local_models(settings)
    return {
        "skerry": _version("skerry"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "cores": usable_cores(),
        "protections": asyncio.run(_protections()),
        **local_models,
        "optional": {name: _version(name) for name in _EXTRAS} | {"cc": shutil.which("cc")},
    }


def describe(findings: dict[str, Any]) -> str:
    """Format the result of `examine` as a table, which says what follows from each missing protection."""
    protections = [[name, "active" if active else _WITHOUT[name]] for name, active in findings["protections"].items()]
    optional = [[name, found or "not installed"] for name, found in findings["optional"].items()]
    machine = table(
        [
            ["skerry", f"{findings['skerry']}, Python {findings['python']}, {findings['system']}"],
            *protections,
            *_describe_device(findings),
            *optional,
        ]
    )
    memory = _describe_memory(findings["memory"]) if findings["memory"] else findings["memory_error"]
    if not memory and not findings["device"]:
        memory = extras.describe_missing("local", "A local model, such as the default one,")
    return f"{machine}\n\n{memory}" if memory else machine


def _local_models(settings: Settings) -> dict[str, Any]:
    hosted = settings.server or settings.model == NO_MODEL
    if extras.is_installed("local"):
        from skerry.rl.setup.survey import survey

        return survey(settings, estimates=not hosted)
    asked_for = settings.model and not hosted
    failure = extras.describe_missing("local", f"The local model {settings.model}") if asked_for else None
    return {"device": None, "gpus": None, "dtype": None, "default_model": None, "memory": [], "memory_error": failure}


def _describe_device(findings: dict[str, Any]) -> list[list[str]]:
    if not findings["device"]:
        return [["device", f"{findings['cores']} cores"]]
    return [
        ["device", f"{findings['device']} in {findings['dtype']}; {findings['cores']} cores, {findings['gpus']} GPUs"],
        ["default model", findings["default_model"]],
    ]


def _describe_memory(plans: list[dict[str, Any]]) -> str:
    phases = ["sampling", "training", "needed"]
    rows = [
        [one["gpu"], one["model"], one["precision"], f"{one['prompt_tokens']:,} + {one['reply_tokens']:,}"]
        + [f"{one['gib'][phase]:.1f}" for phase in phases]
        + ["no" if one["refusal"] else "yes"]
        for one in plans
    ]
    estimates = table([["estimated GiB", "model", "precision", "prompt + reply", *phases, "fits"], *rows])
    return "\n\n".join([estimates, *(f"{one['gpu']}: {one['refusal']}" for one in plans if one["refusal"])])


async def _protections() -> dict[str, bool]:
    problem = built_in("formula")
    async with LocalPool(problem, validate(problem.settings)) as pool:
        return pool.protections


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
