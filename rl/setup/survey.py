"""What `skerry doctor` finds out about local models: the device, and the memory and time that a run needs."""

from collections.abc import Sequence
from typing import Any

from skerry.evolve.config import defaults
from skerry.evolve.config.defaults import CPU_MODEL
from skerry.evolve.config.loading import validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import SkerryError
from skerry.evolve.store.adapters import describe_adapter, find_adapter
from skerry.rl.learning.schedule import planned_updates
from skerry.rl.models import hardware
from skerry.rl.models.memory import GIB
from skerry.rl.models.planning import MemoryPlan, best_plan, explain_refusal, wants_vllm
from skerry.rl.setup.duration import model_hours

_COMMON_GIB = (8, 16, 24, 80)
_USUAL_PROMPT_TOKENS, _USUAL_REPLY_TOKENS = 2000, (defaults.SHORT_REPLY_TOKENS, defaults.REASONING_TOKENS)


def survey(settings: Settings, *, estimates: bool) -> dict[str, Any]:
    """Find the device. With `estimates`, `memory` has those for the settings' model, on this GPU or on common ones."""
    device = hardware.choose_device(settings.sampling.device)
    card = hardware.find_card(device, settings.rl.gpu_memory)
    sizes = [settings.rl.gpu_memory] if settings.rl.gpu_memory else _COMMON_GIB
    cards = [card] if card else [hardware.Card(f"{gib:g} GiB GPU", int(gib * GIB), True) for gib in sizes]
    try:
        memory, failure = [_memory(settings, one, device) for one in cards] if estimates else [], None
    except SkerryError as error:  # The other findings do not depend on the model.
        memory, failure = [], str(error)
    return {
        "device": device,
        "gpu_error": hardware.why_no_gpu() or None,
        "gpus": hardware.gpu_count(),
        "dtype": str(hardware.choose_dtype(settings.sampling.dtype, device)).removeprefix("torch."),
        "default_model": best_plan(validate({}), None, card, device, None).model if card else CPU_MODEL,
        "memory": memory,
        "memory_error": failure,
    }


def pace(settings: Settings, replies: int, prompt_tokens: int, reply_tokens: Sequence[int]) -> tuple[list[float], bool]:
    """The hours that a local model takes with replies of each length, and whether it runs on a GPU."""
    device = hardware.choose_device(settings.sampling.device)
    plan = _plan(settings, hardware.find_card(device, settings.rl.gpu_memory), device)
    return _hours(plan, device, replies, prompt_tokens, reply_tokens), device != "cpu"


def _plan(settings: Settings, card: hardware.Card | None, device: str) -> MemoryPlan:
    name = settings.model or (describe_adapter(find_adapter(settings.adapter))[0] if settings.adapter else None)
    gpus = 0 if settings.vllm.servers else len(settings.vllm.gpus) or 1
    return best_plan(settings, name, card, device, gpus if wants_vllm(settings, name, card) else None)


def _hours(plan: MemoryPlan, device: str, replies: int, prompt_tokens: int, reply_tokens: Sequence[int]) -> list[float]:
    return [model_hours(plan, device, replies, prompt_tokens, min(one, plan.work.reply_tokens)) for one in reply_tokens]


def _memory(settings: Settings, card: hardware.Card, device: str) -> dict[str, Any]:
    plan = _plan(settings, card, device)
    lengths = _USUAL_REPLY_TOKENS[0], settings.sampling.max_tokens or _USUAL_REPLY_TOKENS[1]
    sizes = plan.peak._asdict() | {"needed": plan.needed, "available": card.memory}
    return {
        "gpu": card.name,
        "model": plan.model,
        "precision": plan.precision,
        "vllm": plan.work.vllm_gpus is not None,
        "prompt_tokens": plan.work.prompt_tokens,
        "reply_tokens": plan.work.reply_tokens,
        "gib": {name: round(size / GIB, 1) for name, size in sizes.items()},
        "samples": settings.samples,
        "updates": planned_updates(plan.given, on_gpu=True) if plan.work.lora_rank else 0,
        "hours": _hours(plan, device, settings.samples, _USUAL_PROMPT_TOKENS, lengths),
        "refusal": None if plan.fits else explain_refusal(plan),
    }
