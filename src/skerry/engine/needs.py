"""Refusing a job that lacks an extra, a key or a price, before anything is scored or stored."""

from skerry.engine.job import Job
from skerry.engine.models import hosted_routes, is_function, is_trained, on_tinker
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.servers import MAIN
from skerry.evolve.config.services import split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.function import price_of_function
from skerry.evolve.models.prices import FREE, Price, is_closed
from skerry.evolve.models.routes import routes_of
from skerry.evolve.store.adapters import find_adapter, require_on_tinker
from skerry.evolve.store.reader import reading, stored_record
from skerry.evolve.system import extras

_HOSTED = "--model openai:NAME or --model anthropic:NAME"
_MAKERS = {("gpt", "chatgpt", "codex", "o"): "openai", ("claude",): "anthropic", ("gemini",): "gemini"}


def check_needs(job: Job) -> bool:
    """Raise an InputError if the job lacks something, and tell whether it costs money.

    A run that has all its samples opens no model, and so needs nothing for one.
    """
    if job.settings.ray.address:
        extras.require("ray", "ray.address")
    return bool(samples_left(job)) and check_models(job.settings)


def check_models(settings: Settings) -> bool:
    """Raise an InputError if a model lacks its extra, its key or its price, and tell whether any costs money."""
    require_for_model(settings)
    prices: list[Price | None] = [price_of_function(settings)] if is_function(settings) else []
    routes = list(hosted_routes(settings).values())
    if on_tinker(settings):
        routes.append(routes_of(settings)[MAIN])
    for route in routes:
        route.key()
        if route.model:
            prices.append(route.price() if settings.stop.cap is None else route.required_price())
    return bool(settings.agent.cost) or any(price != FREE for price in prices)


def require_for_model(settings: Settings) -> None:
    """Raise an InputError if this install cannot run the main model of these settings."""
    for route in hosted_routes(settings).values():
        route.require_chat()
    if is_trained(settings):
        _require_learnable(settings)
    if on_tinker(settings):
        _require_for_tinker(settings)
        return
    if not _needs_weights(settings):
        return
    vllm, name = settings.vllm, settings.model or ""
    if not (settings.server or vllm.servers or "/" in name) and is_closed(name):
        prefix = next((prefix for start, prefix in _MAKERS.items() if name.lower().startswith(start)), None)
        how = f"Write --model {prefix}:{name}, or give" if prefix else "Give"
        raise InputError(f"{name} is a hosted model. {how} its server's URL as --api-base.")
    if vllm.enabled and not (vllm.command or vllm.servers or settings.api_base):
        extras.find_vllm()  # This comes first, since its extra includes `local`.
    extras.require("local", *_cause_and_alternative(settings))
    if settings.sampling.quantization == "4bit":
        extras.require_4bit()


def samples_left(job: Job) -> int:
    """How much of the job's budget its folder does not hold yet."""
    if not stored_record(job.folder).has_problem:
        return job.settings.samples
    with reading(job.folder) as run:
        return max(0, job.settings.samples - run.samples())


def _require_for_tinker(settings: Settings) -> None:
    extras.require("tinker", str(settings.model))
    if not split_name(settings.model)[1]:
        raise InputError("Name the model after the prefix, as in --model tinker:Qwen/Qwen3-8B.")
    if settings.adapter and settings.adapter.exists():  # A resumed run may outlive the one that it began from.
        require_on_tinker(find_adapter(settings.adapter), split_name(settings.model)[1])


def _require_learnable(settings: Settings) -> None:
    sampling, rl = settings.sampling, settings.rl
    if sampling.temperature == 0:
        raise InputError("RL compares replies: it needs a temperature above 0.")
    if sampling.group_size == 1 and not rl.uses_running_mean:
        raise InputError(
            "RL compares a prompt's replies: it needs a group_size above 1, "
            'or rl.baseline = "running" with the learner grpo or sao.'
        )
    if on_tinker(settings) and rl.entropy:
        raise InputError("Tinker's protocol cannot express rl.entropy, since it gives no whole distribution.")
    if on_tinker(settings) and sampling.local_temperature != 1:
        raise InputError("Tinker trains at a temperature of 1. Leave out sampling.temperature, or add --no-rl.")


def _needs_weights(settings: Settings) -> bool:
    if settings.model == NO_MODEL or is_function(settings):
        return False
    return bool(settings.rl.enabled or settings.adapter or not settings.server)


def _cause_and_alternative(settings: Settings) -> tuple[str, str]:
    if settings.api_base:
        return "Training a server's model, or giving it an adapter,", "Or leave out --rl and --adapter."
    if settings.vllm.servers:
        return "vllm.servers", "Or give one server as --api-base, and its model stays frozen."
    if settings.adapter:
        return "An adapter", ""
    if settings.model:
        return f"The local model {settings.model}", f"If it is a hosted model, use {_HOSTED}, or add --api-base URL."
    return "The default model is a local one. It", f"Or use a hosted model, with {_HOSTED}, or none, with --model none."
