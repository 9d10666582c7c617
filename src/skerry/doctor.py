"""What this machine offers, found by trying it."""

import asyncio
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from skerry.catalog import built_in
from skerry.engine.models import is_trained, on_tinker, pace_of_main_model
from skerry.engine.needs import check_models
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.sandbox.isolation import NEEDS, NETWORK, Isolation, NotIsolated, in_words
from skerry.evolve.config.defaults import NO_MODEL, SHORT_REPLY_TOKENS, THINKING_REPLY_TOKENS
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.policy_check import CHILDREN, SIDES, parents_wanted
from skerry.evolve.system import extras
from skerry.projection import describe_hours
from skerry.terminal import table

_EXTRAS = ("torch", "vllm", "tinker", "ray", "tensorboard", "wandb")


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
        **_sandbox(settings.sandbox),
        **local_models,
        "tinker": _tinker(settings) if on_tinker(settings) else None,
        "optional": {name: _version(name) for name in _EXTRAS} | {"cc": shutil.which("cc")},
    }


def describe(findings: dict[str, Any]) -> str:
    """Format the result of `examine` as a table, which says what each missing protection needs."""
    layers, dangers = findings["protections"], findings["dangers"]
    protections = [
        [name, "active" if active else f"missing or disabled. It needs {NEEDS[name]}"]
        for name, active in layers.items()
    ]
    optional = [[name, found or "not installed"] for name, found in findings["optional"].items()]
    machine = table(
        [
            ["skerry", f"{findings['skerry']}, Python {findings['python']}, {findings['system']}"],
            *protections,
            ["isolation", f"programs can {in_words(dangers)}" if dangers else "a test reached no file and no listener"],
            *_describe_device(findings),
            *optional,
            *_describe_tinker(findings["tinker"]),
        ]
    )
    memory = _describe_memory(findings["memory"]) if findings["memory"] else findings["memory_error"]
    if not memory and not findings["device"]:
        memory = extras.describe_missing("local", "A local model, such as the default one,")
    return "\n\n".join(filter(None, [machine, findings["sandbox_refusal"], findings["gpu_error"], memory]))


def _local_models(settings: Settings) -> dict[str, Any]:
    hosted = settings.server or settings.model == NO_MODEL
    if extras.is_installed("local"):
        from skerry.rl.setup.survey import survey

        return survey(settings, estimates=not hosted)
    asked_for = settings.model and not hosted
    failure = extras.describe_missing("local", f"The local model {settings.model}") if asked_for else None
    unknown = dict.fromkeys(["device", "gpu_error", "gpus", "dtype", "default_model"])
    return unknown | {"memory": [], "memory_error": failure}


def _tinker(settings: Settings) -> dict[str, Any]:
    """No server is asked."""
    try:
        check_models(settings)
        refusal = None
    except InputError as error:
        refusal = str(error)
    lengths = SHORT_REPLY_TOKENS, settings.sampling.max_tokens or THINKING_REPLY_TOKENS
    parents = parents_wanted(settings.rl.check_parents, settings.samples, is_timed=False) if is_trained(settings) else 0
    hours, updates = pace_of_main_model(settings, settings.samples + len(SIDES) * CHILDREN * parents, 0, lengths) or (
        [],
        0,
    )
    return {
        "model": settings.model,
        "samples": settings.samples,
        "updates": updates,
        "hours": hours,
        "refusal": refusal,
    }


def _describe_tinker(found: Mapping[str, Any] | None) -> list[list[str]]:
    if not found:
        return []
    return [
        [found["model"], found["refusal"] or "nothing is missing for it on this machine"],
        [f"{found['samples']:,} samples", f"up to {found['updates']:,} updates, in {describe_hours(*found['hours'])}"],
    ]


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
    runs = [[one["gpu"], f"{one['updates']:,}", describe_hours(*one["hours"])] for one in plans if not one["refusal"]]
    heads = [f"{plans[0]['samples']:,} samples", "most updates", "model's time, by the replies' length"]
    tables = [estimates, table([heads, *runs])] if runs else [estimates]
    return "\n\n".join([*tables, *(f"{one['gpu']}: {one['refusal']}" for one in plans if one["refusal"])])


def _sandbox(grants: Sandbox) -> dict[str, Any]:
    """Probe the layers that are not disabled, and say why a run with these grants would be refused, if it would."""
    isolation, refusal = asyncio.run(_isolation(grants.disable)), None
    try:
        isolation.require(grants, [NETWORK] if grants.network else [])
    except NotIsolated as error:
        refusal = str(error)
    return isolation._asdict() | {"sandbox_refusal": refusal}


async def _isolation(disable: Sequence[str]) -> Isolation:
    problem = built_in("formula")
    settings = validate(merge(problem.settings, {"sandbox": {"disable": disable}}))
    async with LocalPool(problem, settings, refuses_early=False) as pool:
        return Isolation(pool.protections, pool.dangers)


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
