"""Starting or attaching to vLLM, and dividing the GPUs between it and the trainer."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from skerry.evolve.config.defaults import SERVER_CONCURRENCY
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.endpoint import Endpoint
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.models.hosted import endpoint_for
from skerry.evolve.protocols import Model
from skerry.evolve.store.adapters import describe_adapter
from skerry.rl.models import hardware, hub
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints
from skerry.rl.models.planning import plan_model
from skerry.rl.models.vllm.policy import Adapter, Server, VllmPolicy
from skerry.rl.models.vllm.process import VllmProcess
from skerry.rl.setup.learner import make_learner
from skerry.rl.training.replicas import Assignment, Replicas

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class Placement(NamedTuple):
    """GPUs, named as CUDA_VISIBLE_DEVICES names them. A trainer on the CPU has the empty name."""

    server: list[str]
    trainers: list[str]
    shared: bool


def place(settings: Settings, gpus: Sequence[str], *, attached: bool) -> Placement:
    """Divide the GPUs. Where none is left over, the trainer takes turns with the server."""
    wanted = settings.rl.processes
    if not gpus:
        return Placement([], [""] * (wanted or 1), shared=False)
    if any(index >= len(gpus) for index in settings.vllm.gpus):
        raise InputError(f"vllm.gpus counts from 0, and this machine shows {len(gpus)} GPUs.")
    server = [gpus[index] for index in settings.vllm.gpus or ([] if attached else [0])]
    free = [gpu for gpu in gpus if gpu not in server]
    if wanted and wanted > len(free or server):
        raise InputError(f"rl.processes is {wanted}, and there are {len(free or server)} GPUs to train on.")
    return Placement(server, (free or server)[:wanted], shared=not free)


async def open_vllm(
    context: Context, name: str | None, device: str, checkpoints: Checkpoints, start: Path | None
) -> Ensemble:
    """The main model on vLLM servers, with a learner whose trainers are processes of their own."""
    settings = context.settings
    urls = list(dict.fromkeys(filter(None, [settings.api_base, *settings.vllm.servers])))
    learning = settings.rl.enabled is not False and (settings.rl.enabled or not settings.api_base)
    placement = place(settings, _gpus() if device != "cpu" else [], attached=bool(urls))
    sleeps = bool(learning and placement.shared)
    name = name if urls else plan_model(settings, name, device, vllm_gpus=len(placement.server)).model
    process = None if urls or not name else _process(context, name, placement, start, sleeps)
    endpoints = await _endpoints(context, urls, process)
    cards = [await _model_card(endpoint, name) for endpoint in endpoints]
    name, weights = cards[0]["id"], cards[0].get("root") or cards[0]["id"]
    context.say(f"Model: {name} in vLLM, {'learning' if learning else 'frozen'}.")
    if urls and learning and settings.sampling.local_temperature != 1:
        context.say("At this temperature, the servers need --logprobs-mode processed_logprobs.")
    if start and (base := describe_adapter(start)[0]) not in (weights, name) and not checkpoints.newest:
        raise InputError(f"The adapter {start} was trained on {base}, and the server has {weights}.")

    context = context.for_size(hub.count_parameters(hub.load_config(weights)))
    settings = context.settings
    template = ChatTemplate(weights, settings)
    template.context_tokens = min(template.context_tokens, *(card.get("max_model_len") or 2**31 for card in cards))
    policy = VllmPolicy(
        servers=[Server(endpoint, card["id"], process) for endpoint, card in zip(endpoints, cards, strict=True)],
        template=template,
        costs=context.costs,
        temperature=settings.sampling.local_temperature,
        adapter=Adapter(checkpoints.newest, checkpoints.begin_from(start)),
    )
    context.stack.push_async_callback(policy.close)
    models = [Model(name, policy, settings.sampling.local_group_size, settings.completing)]
    if not learning:
        return Ensemble(settings, models, SERVER_CONCURRENCY * len(endpoints))

    replicas = Replicas(placement.trainers)
    context.stack.callback(replicas.close)
    rendezvous = Path(context.stack.enter_context(tempfile.TemporaryDirectory()), "rendezvous").as_uri()
    assignment = Assignment(
        weights, settings.picklable(), "cuda" if placement.trainers[0] else "cpu", sleeps, start, rendezvous
    )
    if warning := await replicas.call(assignment):
        context.say(warning)
    if sleeps:
        policy.occupy_gpu = lambda occupy: replicas.call(methodcaller("occupy_device", occupy))
    learner = make_learner(context, name, template, policy, replicas.call, checkpoints, on_gpu=device != "cpu")
    return Ensemble(settings, models, SERVER_CONCURRENCY * len(endpoints), learner)


async def _endpoints(context: Context, urls: Sequence[str], process: VllmProcess | None) -> list[Endpoint]:
    settings = context.settings
    endpoints = [endpoint_for(context, url, settings.api) for url in urls]
    if process:
        context.stack.callback(process.close)
        await process.ensure_running()
        # Our own server is restarted when it dies, so waiting for it would only delay that.
        endpoints.append(Endpoint(process.url, settings.api.model_copy(update={"outage_seconds": 0}), key=process.key))
    for endpoint in endpoints:
        context.stack.push_async_callback(endpoint.close)
    return endpoints


def _process(context: Context, name: str, placement: Placement, start: Path | None, sleeps: bool) -> VllmProcess:
    settings = context.settings
    rank = describe_adapter(start)[1] if start else settings.rl.lora_rank
    options = {
        "--max-lora-rank": next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank),
        "--max-loras": settings.rl.max_staleness + 1,
        "--generation-config": "vllm",
        "--dtype": settings.sampling.dtype,
        "--max-model-len": settings.sampling.context_tokens,
        "--tensor-parallel-size": len(placement.server) or None,
        "--logprobs-mode": None if settings.sampling.local_temperature in (0, 1) else "processed_logprobs",
    }
    words = [word for option, value in options.items() if value for word in (option, str(value))]
    flags = ["--enable-lora", *["--enable-sleep-mode"] * sleeps]
    command = [word.replace("{model}", name) for word in settings.vllm.command] or [_installed_vllm(), "serve", name]
    environment = {"CUDA_VISIBLE_DEVICES": ",".join(placement.server)} | (
        {"VLLM_SERVER_DEV_MODE": "1"} if sleeps else {}
    )
    return VllmProcess(
        [*command, *flags, *words, *settings.vllm.arguments],
        environment,
        context.store.folder / "vllm.log",
        settings.vllm.start_seconds,
        context.say,
    )


def _installed_vllm() -> str:
    if found := shutil.which("vllm", path=os.path.dirname(sys.executable)) or shutil.which("vllm"):
        return found
    raise InputError("vLLM is not installed. In Skerry's folder run `pip install '.[vllm]'`, or set vllm.command.")


def _gpus() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(hardware.gpu_count()))))[: hardware.gpu_count()]


async def _model_card(endpoint: Endpoint, name: str | None) -> dict[str, Any]:
    cards = [card for card in await endpoint.model_cards() if card.get("owned_by") == "vllm" and not card.get("parent")]
    if not cards:
        raise InputError(f"{endpoint.url} is not a vLLM server, so it takes no adapter. Leave out --rl and --adapter.")
    for card in cards:
        if name in (None, card["id"], card.get("root")):
            return card
    raise SkerryError(f"{endpoint.url} serves {cards[0]['id']}, not {name}. Change --model, or the server.")
