"""What `skerry doctor` finds out about local models: the device, and the memory that a model would need."""

from typing import Any

from skerry.evolve.config.defaults import CPU_MODEL
from skerry.evolve.config.loading import validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import SkerryError
from skerry.rl.models import hardware
from skerry.rl.models.memory import GIB
from skerry.rl.models.planning import best_plan, explain_refusal, wants_vllm

_COMMON_GIB = (8, 16, 24, 80)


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
        "gpus": hardware.gpu_count(),
        "dtype": str(hardware.choose_dtype(settings.sampling.dtype, device)).removeprefix("torch."),
        "default_model": best_plan(validate({}), None, card, device, None).model if card else CPU_MODEL,
        "memory": memory,
        "memory_error": failure,
    }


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
