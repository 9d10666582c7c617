"""What this machine offers, found by trying it."""

import asyncio
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from skerry.catalog import built_in
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.sandbox.isolation import NEEDS, NETWORK, Isolation, NotIsolated, in_words
from skerry.evolve.config.defaults import CPU_MODEL, NO_MODEL
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import SkerryError
from skerry.rl.models import hardware
from skerry.rl.models.memory import GIB
from skerry.rl.models.planning import best_plan, explain_refusal, wants_vllm
from skerry.terminal import table

_COMMON_GIB = (8, 16, 24, 80)
_EXTRAS = ("vllm", "ray", "tensorboard", "wandb")


def examine(given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Find this machine's device, sandbox protections and optional packages. It starts a sandbox to test them.

    `memory` holds the estimate for a local model under the `given` settings, on this GPU or else on common ones.
    """
    settings = validate(given or {})
    device = hardware.choose_device(settings.sampling.device)
    card = hardware.find_card(device, settings.rl.gpu_memory)
    sizes = [settings.rl.gpu_memory] if settings.rl.gpu_memory else _COMMON_GIB
    cards = [card] if card else [hardware.Card(f"{gib:g} GiB GPU", int(gib * GIB), True) for gib in sizes]
    hosted = settings.api_base or settings.model == NO_MODEL
    try:
        memory, failure = [] if hosted else [_memory(settings, one, device) for one in cards], None
    except SkerryError as error:  # The other findings do not depend on the model.
        memory, failure = [], str(error)
    return {
        "skerry": _version("skerry"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "cores": usable_cores(),
        **_sandbox(settings.sandbox),
        "device": device,
        "gpus": hardware.gpu_count(),
        "dtype": str(hardware.choose_dtype(settings.sampling.dtype, device)).removeprefix("torch."),
        "default_model": best_plan(validate({}), None, card, device, None).model if card else CPU_MODEL,
        "memory": memory,
        "memory_error": failure,
        "optional": {name: _version(name) for name in _EXTRAS} | {"cc": shutil.which("cc")},
    }


def describe(findings: dict[str, Any]) -> str:
    """Format the result of `examine` as a table, which says what each missing protection needs."""
    layers, dangers = findings["protections"], findings["dangers"]
    protections = [
        [name, "active" if active else f"missing. It needs {NEEDS[name]}"] for name, active in layers.items()
    ]
    optional = [[name, found or "not installed"] for name, found in findings["optional"].items()]
    machine = table(
        [
            ["skerry", f"{findings['skerry']}, Python {findings['python']}, {findings['system']}"],
            *protections,
            ["isolation", f"programs can {in_words(dangers)}" if dangers else "a test reached no file and no listener"],
            [
                "device",
                f"{findings['device']} in {findings['dtype']}; {findings['cores']} cores, {findings['gpus']} GPUs",
            ],
            ["default model", findings["default_model"]],
            *optional,
        ]
    )
    memory = _describe_memory(findings["memory"]) if findings["memory"] else findings["memory_error"]
    return "\n\n".join(filter(None, [machine, findings["sandbox_refusal"], memory]))


def _memory(settings: Settings, card: hardware.Card, device: str) -> dict[str, Any]:
    served = wants_vllm(settings, settings.model, card)
    gpus = (0 if settings.vllm.servers else len(settings.vllm.gpus) or 1) if served else None
    plan = best_plan(settings, settings.model, card, device, gpus)
    sizes = plan.peak._asdict() | {"needed": plan.needed, "available": card.memory}
    return {
        "gpu": card.name,
        "model": plan.model,
        "precision": plan.precision,
        "vllm": served,
        "prompt_tokens": plan.work.prompt_tokens,
        "reply_tokens": plan.work.reply_tokens,
        "gib": {name: round(size / GIB, 1) for name, size in sizes.items()},
        "refusal": None if plan.fits else explain_refusal(plan),
    }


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
