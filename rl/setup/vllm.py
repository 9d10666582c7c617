"""Opens a model on vLLM servers, ours or the user's, and checks that they serve what is trained."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from transformers.quantizers.auto import AutoHfQuantizer

from skerry.evolve.config.defaults import SERVER_CONCURRENCY
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.models.hosted import endpoint_for
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.protocols import Model
from skerry.evolve.store.adapters import describe_adapter
from skerry.evolve.system.interrupts import interruptible
from skerry.evolve.system.waiting import showing
from skerry.rl.backends.local.driver import LocalTrainer
from skerry.rl.backends.local.replicas import Assignment, Replicas
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.backends.vllm.policy import VllmPolicy
from skerry.rl.backends.vllm.process import VllmProcess
from skerry.rl.backends.vllm.server import Adapter, Server
from skerry.rl.learning.schedule import groups_in_flight
from skerry.rl.models import hardware, pretrained
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints
from skerry.rl.models.planning import MemoryPlan, describe_plan, plan_model, why_no_turns
from skerry.rl.setup import probe
from skerry.rl.setup.learner import make_learner
from skerry.rl.setup.vllm_launch import Placement, make_process, place, visible_gpus

_TOPIC = "vllm"


async def open_vllm(
    context: Context, name: str | None, device: str, checkpoints: Checkpoints, start: Path | None
) -> Ensemble:
    """The main model on vLLM servers, with a learner whose trainers are processes of their own."""
    settings = context.settings
    urls = list(dict.fromkeys(filter(None, [settings.api_base, *settings.vllm.servers])))
    learning = settings.rl.enabled is not False and bool(settings.rl.enabled or not settings.api_base)
    placement = place(settings, visible_gpus() if device != "cpu" else [], attached=bool(urls))
    gpus = [*([] if urls else placement.server), *(placement.trainers if learning else [])]
    process, endpoints, cards = None, [endpoint_for(context, url, settings.api) for url in urls], []
    if urls:
        cards = [await _model_card(endpoint, name) for endpoint in endpoints]
        name = cards[0].get("root") or cards[0]["id"]
    with interruptible():
        plan = plan_model(settings, name, _smallest(gpus), vllm_gpus=0 if urls else len(placement.server))
        template, config = ChatTemplate(plan.model, plan.settings), pretrained.load_config(plan.model)
    _require_base(None if checkpoints.newest else start, plan.model, cards)
    if learning:
        _require_quantizer(config)
    if placement.shared and (refusal := why_no_turns(plan)):
        raise InputError(refusal)
    context = replace(context, settings=plan.given)
    if plan.card:
        context.say(f"{describe_plan(plan)}.")
    if not urls:
        _require_version(config, _installed_version(settings))
        process = make_process(context, plan, placement.server, start, sleeps=learning and placement.shared)
        endpoints = [await _started(context, process)]
        cards = [await _model_card(endpoints[0], plan.model)]
    for endpoint in endpoints:
        _require_version(config, await _version_of(endpoint))

    settings, name = plan.given, cards[0]["id"]
    context.say(f"Model: {name} in vLLM, {'learning' if learning else 'frozen'}.")
    template.context_tokens = min(template.context_tokens, *(card.get("max_model_len") or 2**31 for card in cards))
    policy = VllmPolicy(
        servers=[Server(endpoint, card["id"], process) for endpoint, card in zip(endpoints, cards, strict=True)],
        template=template,
        costs=context.costs,
        temperature=settings.sampling.local_temperature,
        adapter=Adapter(checkpoints.newest, checkpoints.begin_from(start)),
        wait=context.wait,
    )
    context.stack.push_async_callback(policy.close)
    replicas = await _trainers(context, plan, placement, policy, start) if learning else None
    await _check(context, plan, policy, replicas, checkpoints, start)
    models = [Model(name, policy, settings.sampling.local_group_size, settings.completing)]
    concurrency, on_gpu = SERVER_CONCURRENCY * len(endpoints), device != "cpu"
    if not replicas:
        return Ensemble(settings, models, concurrency)
    learner = make_learner(context, name, template, policy, LocalTrainer(replicas.call), checkpoints, on_gpu=on_gpu)
    return Ensemble(settings, models, min(concurrency, groups_in_flight(settings, on_gpu=on_gpu)), learner)


async def _started(context: Context, process: VllmProcess) -> Endpoint:
    context.stack.callback(process.close)
    await process.ensure_running()
    # Our own server is restarted when it dies, so waiting for it would only delay that.
    endpoint = Endpoint(process.url, context.settings.api.model_copy(update={"outage_seconds": 0}), key=process.key)
    context.stack.push_async_callback(endpoint.close)
    return endpoint


async def _trainers(
    context: Context, plan: MemoryPlan, placement: Placement, policy: VllmPolicy, start: Path | None
) -> Replicas:
    replicas = Replicas(placement.trainers)
    context.stack.callback(replicas.close)
    rendezvous = Path(context.stack.enter_context(tempfile.TemporaryDirectory()), "rendezvous").as_uri()
    device = "cuda" if placement.trainers[0] else "cpu"
    job = Assignment(plan.model, plan.settings.picklable(), device, placement.shared, start, rendezvous)
    with showing(context.wait, _TOPIC, lambda: f"the trainer is loading {plan.model}"):
        if warning := await replicas.call(job):
            context.say(warning)
    if placement.shared:
        policy.occupy_gpu = lambda occupy: replicas.call(partial(TorchTrainer.occupy_device, occupy=occupy))
    return replicas


async def _check(
    context: Context,
    plan: MemoryPlan,
    policy: VllmPolicy,
    replicas: Replicas | None,
    checkpoints: Checkpoints,
    start: Path | None,
) -> None:
    if plan.work.quantized:
        context.say("vLLM holds the weights as they are stored. sampling.quantization applies only to training.")
    # The servers can read the adapters' folder, and Checkpoints removes a draft that a crash leaves there.
    folder = checkpoints.folder(0).with_name("probe.draft")
    with showing(context.wait, _TOPIC, lambda: "checking that vLLM applies an adapter"):
        if replicas:
            distance = await probe.check_against_trainer(policy, replicas.call, folder, start)
            context.say(f"vLLM agrees with the trainer on a test adapter, to {distance:.2g} nats a token.")
        elif start:
            await probe.check_without_trainer(policy, folder, start)


def _smallest(gpus: Sequence[str]) -> str:
    """The device that a plan must fit, if it is to fit each of these GPUs."""
    devices = [f"cuda:{visible_gpus().index(gpu)}" for gpu in gpus if gpu]
    return min(devices, key=lambda device: getattr(hardware.find_card(device), "memory", 0), default="cpu")


def _require_base(adapter: Path | None, model: str, cards: Sequence[dict[str, Any]]) -> None:
    if adapter and (base := describe_adapter(adapter)[0]) not in (model, *(card["id"] for card in cards)):
        raise InputError(f"The adapter {adapter} was trained on {base}, and the server has {model}.")


def _require_quantizer(config: Any) -> None:
    """vLLM reads a quantized checkpoint unaided, but the trainer may need a package for it."""
    if stored := getattr(config, "quantization_config", None):
        try:
            quantizer = AutoHfQuantizer.from_config(stored, pre_quantized=True)
            quantizer.validate_environment(device_map=None, weights_only=True)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Cannot train {config.name_or_path}: {error}\nMend that, choose the unquantized model, or add --no-rl."
            ) from None


def _require_version(config: Any, version: str) -> None:
    """A development build's version says nothing, and leaves the matter to the probe."""
    release = re.fullmatch(r"0\.(\d+)\.\d+(\+\w+)?", version)
    if config.model_type.startswith("qwen3_5") and release and int(release[1]) < 34:
        raise InputError(f"vLLM {version} ignores the adapters of Qwen3.5 models. Upgrade it to 0.34 or later.")


def _installed_version(settings: Settings) -> str:
    with suppress(metadata.PackageNotFoundError):
        return "" if settings.vllm.command else metadata.version("vllm")
    return ""


async def _version_of(endpoint: Endpoint) -> str:
    with suppress(SkerryError, KeyError, TypeError):  # A proxy may pass on only the OpenAI routes.
        return str((await endpoint.json(f"{endpoint.url.removesuffix('/v1')}/version"))["version"])
    return ""


async def _model_card(endpoint: Endpoint, name: str | None) -> dict[str, Any]:
    cards = [card for card in await endpoint.model_cards() if card.get("owned_by") == "vllm" and not card.get("parent")]
    if not cards:
        raise InputError(f"{endpoint.url} is not a vLLM server, so it takes no adapter. Leave out --rl and --adapter.")
    for card in cards:
        if name in (None, card["id"], card.get("root")):
            return card
    raise SkerryError(f"{endpoint.url} serves {cards[0]['id']}, not {name}. Change --model, or the server.")
