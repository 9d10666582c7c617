"""Refusing a job that needs an extra which is not installed, before anything is scored or stored."""

from skerry.engine.job import Job
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.plugins import STORED_PREFIX
from skerry.evolve.config.settings import Settings
from skerry.evolve.store.reader import reading, stored_meta
from skerry.evolve.system import extras

_HOSTED = "--model openai:NAME or --model anthropic:NAME"


def require_extras(job: Job) -> None:
    """Raise an InputError if the job needs an extra. A run that has all its samples opens no model."""
    if job.settings.ray.address:
        extras.require("ray", "ray.address")
    if samples_left(job):
        require_for_model(job.settings)


def require_for_model(settings: Settings) -> None:
    """Raise an InputError if this install cannot run the main model of these settings."""
    if not _needs_weights(settings):
        return
    vllm = settings.vllm
    if vllm.enabled and not (vllm.command or vllm.servers or settings.api_base):
        extras.find_vllm()  # This comes first, since its extra includes `local`.
    extras.require("local", *_cause_and_alternative(settings))
    if settings.sampling.quantization == "4bit":
        extras.require_4bit()


def samples_left(job: Job) -> int:
    """How much of the job's budget its folder does not hold yet."""
    if not stored_meta(job.folder, "problem"):
        return job.settings.samples
    with reading(job.folder) as run:
        return max(0, job.settings.samples - run.samples())


def _needs_weights(settings: Settings) -> bool:
    if settings.model == NO_MODEL or (settings.model or "").startswith(STORED_PREFIX):
        return False
    return bool(settings.rl.enabled or settings.adapter or not settings.api_base)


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
