"""Opens a model whose weights are at hand, in this process or in vLLM, with its learner."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from skerry.evolve.config import defaults
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.protocols import Model
from skerry.evolve.store.adapters import describe_adapter, find_adapter, is_remote
from skerry.evolve.system.interrupts import interruptible
from skerry.rl.backends.local.driver import LocalTrainer
from skerry.rl.backends.local.loading import load_showing_progress
from skerry.rl.backends.local.policy import LocalPolicy, ModelThread
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.models import hardware, lora
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints
from skerry.rl.models.planning import describe_plan, plan_model, wants_vllm
from skerry.rl.setup.learner import make_learner


async def open_trainable(context: Context) -> Ensemble:
    """The main model with the adapter that the run has reached, and its learner unless it is frozen."""
    settings, store = context.settings, context.store
    checkpoints = Checkpoints(store.folder, store.policy_version())
    start = checkpoints.start(settings.adapter)
    if start and is_remote(start):
        raise InputError(
            f"The adapter {start} is on a Tinker server. Go on with its `tinker:` model, or fetch it with "
            "`skerry export DIR --adapter FOLDER` and give that folder to a new run."
        )
    device = hardware.choose_device(settings.sampling.device)
    if settings.sampling.device == "auto" and (trouble := hardware.why_no_gpu()):
        context.say(f"{trouble} This run uses the CPU.")
    name = settings.model or (describe_adapter(start)[0] if start else None)

    with interruptible():
        served = wants_vllm(settings, name, hardware.find_card(device, settings.rl.gpu_memory))
    if served:
        from skerry.rl.setup.vllm import open_vllm

        return await open_vllm(context, name, device, checkpoints, start)
    return await _open_here(context, name, device, checkpoints, start)


def settings_for_model(settings: Settings) -> Settings:
    """The settings above the preset that suits the local model that they ask for. No weights are loaded."""
    base = describe_adapter(find_adapter(settings.adapter))[0] if settings.adapter else None
    return plan_model(settings, settings.model or base, hardware.choose_device(settings.sampling.device)).given


async def _open_here(
    context: Context, wanted: str | None, device: str, checkpoints: Checkpoints, start: Path | None
) -> Ensemble:
    learning, on_gpu = context.settings.rl.enabled is not False, device != "cpu"
    with interruptible():
        plan = plan_model(context.settings, wanted, device)
        name, settings = plan.model, plan.given
        context = replace(context, settings=settings)
        context.say(f"Model: {name} on {device} in {plan.precision}, {'learning' if learning else 'frozen'}.")
        template = ChatTemplate(name, plan.settings)
    if plan.card:
        context.say(f"{describe_plan(plan)}.")
    network = await load_showing_progress(plan, device, context.wait)
    if learning or start:
        with interruptible():
            network = lora.attach(network, rank=settings.rl.lora_rank, seed=settings.seed, start=start)
    checkpoints.begin_from(start)
    thread = ModelThread()
    context.stack.callback(thread.close)
    temperature = settings.sampling.local_temperature
    policy = LocalPolicy(
        network,
        template,
        thread,
        context.costs,
        temperature=temperature,
        version=checkpoints.newest,
        int8=settings.sampling.int8,
        wait=context.wait,
    )
    models = [Model(name, policy, settings.sampling.local_group_size, settings.completing)]
    concurrency = defaults.GPU_CONCURRENCY if on_gpu else defaults.CPU_CONCURRENCY
    if not learning:
        return Ensemble(settings, models, concurrency)
    owner = TorchTrainer(network, settings.rl, temperature, stopping=thread.stopping)
    trainer = LocalTrainer(lambda call: thread.run(partial(call, owner)))
    if warning := await trainer.restore(start):
        context.say(warning)
    learner = make_learner(context, name, template, policy, trainer, checkpoints, on_gpu=on_gpu)
    return Ensemble(settings, models, concurrency, learner)
