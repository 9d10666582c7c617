"""Dividing the GPUs between vLLM and the trainers, and the command that starts a server on its share."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skerry.evolve.config import defaults
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import Context
from skerry.evolve.store.adapters import describe_adapter
from skerry.evolve.system import extras
from skerry.rl.backends.vllm import key_check
from skerry.rl.backends.vllm.process import VllmProcess
from skerry.rl.models import hardware
from skerry.rl.models.memory import GIB
from skerry.rl.models.planning import MemoryPlan

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_MAX_UTILIZATION = 0.92  # This was vLLM's default before 0.34, which takes the whole GPU.


class Placement(NamedTuple):
    """GPUs, named as CUDA_VISIBLE_DEVICES names them. A trainer on the CPU has the empty name."""

    server: list[str]
    trainers: list[str]
    shared: bool


def visible_gpus() -> list[str]:
    """The GPUs that this process sees, in the order in which torch counts them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(hardware.gpu_count()))))[: hardware.gpu_count()]


def place(settings: Settings, gpus: Sequence[str], *, attached: bool) -> Placement:
    """Divide the GPUs. Where none is left over, the trainer takes turns with the server.

    A device such as `cuda:1` is the trainer's only GPU, and the server's too unless `vllm.gpus` names others.
    """
    wanted = settings.rl.processes
    if not gpus:
        return Placement([], [""] * (wanted or 1), shared=False)
    if any(index >= len(gpus) for index in settings.vllm.gpus):
        raise InputError(f"vllm.gpus counts from 0, and this machine shows {len(gpus)} GPUs.")
    chosen = settings.sampling.device.partition(":")[2]
    allowed = [gpus[int(chosen)]] if chosen else list(gpus)
    server = [gpus[index] for index in settings.vllm.gpus] or allowed[: not attached]
    free = [gpu for gpu in allowed if gpu not in server]
    trainers = free or (allowed if chosen else server)
    if wanted and wanted > len(trainers):
        limit = f", since sampling.device is {settings.sampling.device}" if chosen else ""
        raise InputError(f"rl.processes is {wanted}, and there are {len(trainers)} GPUs to train on{limit}.")
    return Placement(server, trainers[:wanted], shared=not free and not attached)


def make_process(
    context: Context, plan: MemoryPlan, gpus: Sequence[str], start: Path | None, *, sleeps: bool
) -> VllmProcess:
    """The server for a plan, which is not started yet. It `sleeps` if it shares its GPUs with the trainer."""
    settings = context.settings
    rank = describe_adapter(start)[1] if start else settings.rl.lora_rank
    options = {
        "--max-lora-rank": next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank),
        "--max-loras": settings.rl.max_staleness + 1,
        "--generation-config": "vllm",
        "--dtype": plan.dtype,
        "--max-model-len": plan.context_tokens,
        "--gpu-memory-utilization": _utilization(plan, gpus[0], sleeps=sleeps) if gpus else None,
        "--tensor-parallel-size": len(gpus) or None,
        "--logprobs-mode": None if settings.sampling.local_temperature in (0, 1) else "processed_logprobs",
    }
    environment = {"CUDA_VISIBLE_DEVICES": ",".join(gpus), **({"VLLM_SERVER_DEV_MODE": "1"} if sleeps else {})}
    command = [word.replace("{model}", plan.model) for word in settings.vllm.command]
    if not command:
        command = [extras.find_vllm(), "serve", plan.model]
        folder = context.stack.enter_context(tempfile.TemporaryDirectory())
        shutil.copyfile(key_check.__file__, Path(folder, "skerry_key_check.py"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        options["--middleware"] = "skerry_key_check.RequireKey"
    elif sleeps:  # The command may start a container, which would not find our middleware.
        context.say("With vllm.command, any user of this machine can call the server's /sleep and /collective_rpc.")
    words = [word for option, value in options.items() if value for word in (option, str(value))]
    return VllmProcess(
        [*command, "--enable-lora", *(["--enable-sleep-mode"] if sleeps else []), *words, *settings.vllm.arguments],
        environment,
        context.store.folder / "vllm.log",
        settings.vllm.start_seconds,
        context.say,
        context.wait,
    )


def _utilization(plan: MemoryPlan, gpu: str, *, sleeps: bool) -> float:
    """The share of a GPU that vLLM may take. A trainer that has left the GPU still holds its CUDA context there."""
    whole = hardware.find_card(f"cuda:{visible_gpus().index(gpu)}")
    assert plan.card and whole
    context = defaults.CUDA_CONTEXT_GIB * GIB
    # A context about doubles once it has trained, with the libraries' kernels and workspaces.
    ample = min(_MAX_UTILIZATION * whole.memory, plan.card.memory - context * (1 + 2 * sleeps))
    least = plan.peak.sampling * defaults.ALLOCATOR_MARGIN + context
    return round(max(ample, least) / whole.memory, 3)
