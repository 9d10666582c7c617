"""Opens a model on a Tinker server, with its learner."""

from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from skerry.evolve.config.defaults import SERVER_CONCURRENCY
from skerry.evolve.config.servers import MAIN
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.models.hosted import Opener
from skerry.evolve.models.routes import Route, routes_of
from skerry.evolve.protocols import Model
from skerry.evolve.store.adapters import require_on_tinker
from skerry.evolve.system.interrupts import interruptible
from skerry.evolve.system.waiting import showing
from skerry.rl.backends.tinker.download import download
from skerry.rl.backends.tinker.policy import TinkerPolicy
from skerry.rl.backends.tinker.service import Service
from skerry.rl.backends.tinker.trainer import TinkerTrainer
from skerry.rl.learning.schedule import groups_in_flight
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints, unfinished
from skerry.rl.setup.learner import make_learner


async def open_tinker(context: Context) -> Ensemble:
    """The main model with the adapter that the run has reached, and its learner unless it is frozen."""
    settings, store = context.settings, context.store
    route, learning = routes_of(settings)[MAIN], settings.rl.enabled is not False
    with interruptible():
        template = _template(route, settings)
    service = Service(route, Opener.of(context))
    context.say(f"Model: {route.name} at {route.url}, {'learning' if learning else 'frozen'}. {service.describe()}")
    if service.is_paid:
        context.costs.announce(context.say)
    with showing(context.wait, "tinker", lambda: f"Tinker is preparing {route.model}"):
        await service.open()
        base = await service.call(partial(service.client.create_sampling_client, base_model=route.model))
        trainer = TinkerTrainer(service, base, settings.rl, settings.seed)
        for folder in unfinished(store.folder, store.policy_version()):
            await trainer.discard(folder)
        checkpoints = Checkpoints(store.folder, store.policy_version())
        if start := checkpoints.start(settings.adapter):
            require_on_tinker(start, route.model)
        if (learning or start) and (warning := await trainer.restore(start)):
            context.say(warning)
        # SkyRL samples only from the checkpoints of a live session, so the stored copy for sampling is not used.
        sampler = await service.call(trainer.client.save_weights_and_get_sampling_client) if start else base
        options = {"sampler": sampler, "base": base, "version": checkpoints.newest, "wait": context.wait}
        policy = TinkerPolicy(service, template, temperature=settings.sampling.local_temperature, **options)
        await policy.warm_up()
    checkpoints.begin_from(start)
    models = [Model(route.name, policy, settings.sampling.local_group_size, settings.completing)]
    if not learning:
        return Ensemble(settings, models, SERVER_CONCURRENCY)
    learner = make_learner(context, route.name, template, policy, trainer, checkpoints, on_gpu=True)
    return Ensemble(settings, models, groups_in_flight(settings, on_gpu=True), learner)


async def fetch(settings: Settings, checkpoint: Path, folder: Path) -> None:
    """Download the adapter of a run with these settings."""
    route = routes_of(settings)[MAIN]
    require_on_tinker(checkpoint, route.model)
    async with AsyncExitStack() as stack:
        service = Service(route, Opener(CostTracker({}, lambda *_: None, None), stack, lambda _: None))
        await service.open()
        await download(service, TinkerTrainer(service, None, settings.rl, 0), checkpoint, _hub_name(route), folder)


def _template(route: Route, settings: Settings) -> ChatTemplate:
    try:
        return ChatTemplate(_hub_name(route), settings)
    except InputError:
        raise
    except SkerryError as error:
        cause = str(error).partition("\n")[0]
        raise SkerryError(
            f"{cause}\nA `tinker:` model's tokenizer and configuration come from Hugging Face. Check its name there, "
            "and set HF_TOKEN if the model is gated."
        ) from None


def _hub_name(route: Route) -> str:
    """The service marks a longer context after the name, as in `:peft:131072`."""
    return route.model.partition(":peft")[0]
