"""Opening the models that a job asks for. Only a local one imports torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skerry.engine.job import Job
from skerry.evolve.config import defaults
from skerry.evolve.config.plugins import STORED_PREFIX
from skerry.evolve.config.presets import ANNOUNCEMENTS
from skerry.evolve.config.servers import JUDGE, MAIN, TEACHER
from skerry.evolve.config.services import TINKER, split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import Context, Ensemble, settings_for_size
from skerry.evolve.models.function import FunctionPolicy
from skerry.evolve.models.routes import Route, routes_of
from skerry.evolve.protocols import Model
from skerry.evolve.system import extras
from skerry.evolve.system.calls import is_async


async def open_models(job: Job, context: Context, workers: int) -> Ensemble:
    """The main model and any further ones. The user is told if a preset applies."""
    if job.settings.model == defaults.NO_MODEL:
        # These run one at a time unless the user asks otherwise: a function may not be thread-safe, and agents cost.
        ensemble = Ensemble(job.settings, [], 1 if job.operators or job.settings.agent.command else workers)
        if job.settings.plans.share or job.settings.research.share or job.settings.selector.enabled:
            context.say("Plans, research and the rewriting of selection need a model, so this run goes without them.")
    else:
        ensemble = await _with_teacher(await _with_further_models(await _open_main(job, context), context), context)
    if not ensemble.learner and job.settings.rl.enabled is None and callable(job.settings.rl.reward):
        context.say("rl.reward is not used, because only a local model or one on vLLM or Tinker is trained.")
    if announcement := ANNOUNCEMENTS.get(ensemble.settings.preset):
        context.say(f"Preset: {ensemble.settings.preset}, {announcement}")
    return ensemble


def settings_of_main_model(job: Job) -> Settings:
    """The job's settings with the preset that its model would get. No weights are loaded, and no server is asked."""
    if job.settings.server or job.settings.vllm.servers or job.settings.preset != "auto":
        return settings_for_size(job.settings, None)
    from skerry.rl.setup.trainable import settings_for_model

    return settings_for_model(job.settings)


def hosted_routes(settings: Settings) -> dict[str, Route]:
    """The frozen models on servers that will be asked for programs."""
    if settings.model == defaults.NO_MODEL:
        return {}
    others = {JUDGE} if _main_is_hosted(settings) and not is_function(settings) else {JUDGE, MAIN}
    return {table: route for table, route in routes_of(settings).items() if table not in others}


def is_function(settings: Settings) -> bool:
    """Whether the main model is a Python function, of which the settings hold only the name."""
    return (settings.model or "").startswith(STORED_PREFIX)


def on_tinker(settings: Settings) -> bool:
    """Whether the main model is sampled and trained through Tinker's protocol."""
    return split_name(settings.model)[0] == TINKER


def is_trained(settings: Settings) -> bool:
    """Whether the main model learns. A local one and one on Tinker do, unless the settings say otherwise."""
    if settings.model == defaults.NO_MODEL or is_function(settings):
        return False
    if settings.rl.enabled is None:
        return on_tinker(settings) or not settings.server
    return settings.rl.enabled


def pace_of_main_model(
    settings: Settings, replies: int, prompt_tokens: int, reply_tokens: Sequence[int]
) -> tuple[list[float], int] | None:
    """The hours that it takes with replies of each length, and its most updates. A hosted model has neither."""
    if settings.model == defaults.NO_MODEL or is_function(settings) or _main_is_hosted(settings):
        return None
    from skerry.rl.learning.schedule import groups_in_flight, planned_updates

    if on_tinker(settings):
        groups = groups_in_flight(settings, on_gpu=True) if is_trained(settings) else defaults.SERVER_CONCURRENCY
        rounds = replies / settings.sampling.local_group_size / (settings.concurrency or groups)
        hours, on_gpu = [rounds * tokens / defaults.TINKER_TOKENS_A_SECOND / 3600 for tokens in reply_tokens], True
    elif settings.api_base:  # The server's hardware is unknown.
        hours, on_gpu = [], True
    else:
        from skerry.rl.setup.survey import pace

        hours, on_gpu = pace(settings, replies, prompt_tokens, reply_tokens)
    return hours, planned_updates(settings, on_gpu=on_gpu) if is_trained(settings) else 0


async def fetch_adapter(settings: Settings, checkpoint: Path, folder: Path) -> None:
    """Download an adapter that is on a Tinker server."""
    extras.require("tinker", "An adapter on a Tinker server")
    from skerry.rl.setup.tinker import fetch

    await fetch(settings, checkpoint, folder)


def _main_is_hosted(settings: Settings) -> bool:
    return bool(settings.server and not settings.rl.enabled and not settings.adapter and not on_tinker(settings))


async def _open_hosted(context: Context, table: str, weight: float = 1) -> Model:
    from skerry.evolve.models.hosted import Opener  # The client is slow to import.

    settings, route = context.settings, routes_of(context.settings)[table]
    policy = await Opener.of(context).policy(route, settings.sampling)
    context.say(f"Model: {policy.name} at {route.url}, frozen. {policy.terms}")
    return Model(policy.name, policy, settings.sampling.group_size or 1, settings.completing, weight)


async def _open_main(job: Job, context: Context) -> Ensemble:
    settings, name = job.settings, job.settings.model or ""
    if job.reply:
        settings = context.for_size(None).settings
        policy, group_size = (
            FunctionPolicy(job.reply, settings, context.costs, context.say),
            settings.sampling.group_size or 1,
        )
        concurrency = defaults.SERVER_CONCURRENCY if is_async(job.reply) else 1
        return Ensemble(settings, [Model(name, policy, group_size, settings.completing)], concurrency)
    if is_function(settings):
        raise InputError(
            f"This run's model was the Python function `{name.removeprefix(STORED_PREFIX)}`. "
            "Give it to skerry.run as `model` again, or name another with --model."
        )
    if _main_is_hosted(settings):
        context = context.for_size(None)
        return Ensemble(context.settings, [await _open_hosted(context, MAIN)], defaults.SERVER_CONCURRENCY)
    if on_tinker(settings):
        from skerry.rl.setup.tinker import open_tinker

        return await open_tinker(context.for_size(None))
    from skerry.rl.setup.trainable import open_trainable

    return await open_trainable(context)


async def _with_further_models(main: Ensemble, context: Context) -> Ensemble:
    """They get the settings as they were given, since a preset that was chosen for the main model is not for them."""
    if not context.settings.models:
        return main
    further = enumerate(context.settings.models)
    others = [await _open_hosted(context, f"models.{number}", one.weight) for number, one in further]
    models = [*main.models, *others]
    if len({model.name for model in models}) < len(models):
        raise InputError("Two models have the same name. Give each model once, and use `weight` to favour it.")
    return replace(main, models=models, concurrency=max(main.concurrency, defaults.SERVER_CONCURRENCY))


async def _with_teacher(students: Ensemble, context: Context) -> Ensemble:
    teacher = context.settings.teacher
    if teacher.is_set and not students.learner:
        context.say("The main model is frozen, so it shares the work with the teacher and does not learn from it.")
    if not teacher.server:
        return students
    model = await _open_hosted(context, TEACHER)
    if model.name in (student.name for student in students.models):
        raise InputError(f"The teacher and its student are both named {model.name}, and need names of their own.")
    return replace(students, teacher=model, concurrency=max(students.concurrency, defaults.SERVER_CONCURRENCY))
