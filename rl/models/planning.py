"""Choosing the model, precision and context window that fit a GPU, before any weights are downloaded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import psutil
import torch
from transformers import AutoConfig

from skerry.evolve.config import defaults
from skerry.evolve.config.loading import layer_of, merge, validate
from skerry.evolve.config.presets import MIN_CHAT_PARAMETERS
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import settings_for_size
from skerry.evolve.system import extras
from skerry.rl.models import hardware, pretrained
from skerry.rl.models.chat_template import thinks
from skerry.rl.models.hardware import Card
from skerry.rl.models.memory import GIB, Peak, Shape, Workload, estimate_peak, shape_of

_CONTEXT_STEP = 1024
_HOST_GIB = 6  # The processes of vLLM and of the trainer hold about this much besides weights.


@dataclass(frozen=True)
class MemoryPlan:
    """A model, and how it is to be run.

    `given` is the user's settings above the preset that suits the model. A run stores those, so that it can resume on
    another GPU. `settings` adds the plan's choices, and is for the chat template, a vLLM server and the trainers.
    """

    model: str
    shape: Shape
    work: Workload
    given: Settings
    card: Card | None

    @property
    def context_tokens(self) -> int:
        return self.work.prompt_tokens + self.work.reply_tokens

    @property
    def dtype(self) -> str:
        return str(self.work.dtype).removeprefix("torch.")

    @property
    def precision(self) -> str:
        return f"4 bits and {self.dtype}" if self.work.quantized else self.dtype

    @property
    def settings(self) -> Settings:
        quantization = "4bit" if self.work.quantized else "none"
        chosen = {"dtype": self.dtype, "quantization": quantization, "context_tokens": self.context_tokens}
        return validate(merge(layer_of(self.given), {"sampling": chosen}))

    @property
    def peak(self) -> Peak:
        return estimate_peak(self.shape, self.work)

    @property
    def needed(self) -> int:
        """The peak, with room for each process's CUDA context and for gaps between the allocator's blocks."""
        processes = 2 if self.work.vllm_gpus and self.work.lora_rank else 1
        return int(max(self.peak) * defaults.ALLOCATOR_MARGIN + processes * defaults.CUDA_CONTEXT_GIB * GIB)

    @property
    def fits(self) -> bool:
        return self.card is None or self.needed <= self.card.memory


def plan_model(settings: Settings, name: str | None, device: str, *, vllm_gpus: int | None = None) -> MemoryPlan:
    """Choose what the settings leave open, so that the run fits the device. It reads only the model's configuration.

    Without a `name`, it chooses the model too. `vllm_gpus` counts the GPUs of the vLLM server that the run starts,
    and is 0 for a server that runs already. An InputError names what to change if nothing fits.
    """
    plan = best_plan(settings, name, hardware.find_card(device, settings.rl.gpu_memory), device, vllm_gpus)
    if not plan.fits:
        raise InputError(explain_refusal(plan))
    return plan


def best_plan(
    settings: Settings, name: str | None, card: Card | None, device: str, vllm_gpus: int | None
) -> MemoryPlan:
    """The first plan that fits the card, or else the smallest that the settings allow."""
    for model in [name] if name else defaults.GPU_MODELS if card else [defaults.CPU_MODEL]:
        for plan in _plans(settings, model, card, device, vllm_gpus):
            if plan.fits:
                return plan
    return plan


def wants_vllm(settings: Settings, name: str | None, card: Card | None) -> bool:
    """Whether vLLM samples. Unless the settings say, it does where it is installed and can serve the GPU's model.

    vLLM has no 4-bit mode that matches the trainer's, and its LoRA kernels take only 16-bit numbers.
    """
    if settings.api_base or settings.vllm.servers:
        return True
    if settings.vllm.enabled is not None:
        return settings.vllm.enabled
    unsuited = settings.sampling.quantization == "4bit" or settings.sampling.dtype == "float32"
    if unsuited or not card or not find_spec("vllm"):
        return False
    model = best_plan(settings, name, card, "cuda", None).model
    plan = best_plan(settings, model, card, "cuda", len(settings.vllm.gpus) or 1)
    return plan.fits and not (hardware.gpu_count() <= 1 and why_no_turns(plan))


def why_no_turns(plan: MemoryPlan) -> str:
    """Why the host cannot let vLLM and the trainer take turns on one GPU, if it cannot. It holds a copy for each."""
    needed, available = 2 * plan.peak.weights + _HOST_GIB * GIB, psutil.virtual_memory().available
    if not plan.work.lora_rank or needed <= available:
        return ""
    return (
        f"For vLLM and the trainer to take turns on the GPU, the host needs about {needed / GIB:.0f} GiB of memory, "
        f"and it has {available / GIB:.0f} GiB free. Set vllm.enabled = false to sample in the trainer's process."
    )


def describe_plan(plan: MemoryPlan) -> str:
    """Say what a plan has chosen, and what that needs."""
    chosen = (
        f"{plan.model} in {plan.precision}, with prompts of {plan.work.prompt_tokens:,} tokens and replies of "
        f"{plan.work.reply_tokens:,}, needs about {plan.needed / GIB:.1f} GiB"
    )
    return f"{chosen}. The GPU has {plan.card.memory / GIB:.1f} GiB" if plan.card else chosen


def explain_refusal(plan: MemoryPlan) -> str:
    """Say what a plan needs, and which single changes would make it fit."""
    changes = [change for change, other in _alternatives(plan) if other.fits]
    return f"{describe_plan(plan)}. To make it fit, {', or '.join([*changes, 'choose a smaller --model'])}."


def _plans(
    settings: Settings, model: str, card: Card | None, device: str, vllm_gpus: int | None
) -> Iterator[MemoryPlan]:
    """A shorter window is preferred to 4 bits, which sample more slowly and less exactly."""
    if settings.sampling.quantization == "4bit":
        extras.require_4bit()
    known: Any = defaults.GPU_MODELS.get(model)
    shape = shape_of(AutoConfig.for_model(**known) if known else pretrained.load_config(model))
    # A model that thinks follows a chat prompt, however small it is.
    reasons = settings.preset == "auto" and shape.parameters < MIN_CHAT_PARAMETERS and thinks(model, settings)
    settings = settings_for_size(settings, None if reasons else shape.parameters)
    sampling, rl = settings.sampling, settings.rl
    longest = sampling.context_tokens or min(shape.max_positions, defaults.MAX_CONTEXT_TOKENS)
    shortest = sampling.context_tokens or defaults.MIN_PROMPT_TOKENS + (
        sampling.max_tokens or defaults.REASONING_TOKENS
    )
    may_quantize = sampling.quantization == "auto" and vllm_gpus is None and _can_quantize(shape)
    for quantized in [False, True] if may_quantize else [sampling.quantization == "4bit" and not shape.stored_bits]:
        for context in range(longest, min(shortest, longest) - 1, -_CONTEXT_STEP):
            work = Workload(
                hardware.choose_dtype(sampling.dtype, card or device),
                quantized,
                *_lengths(context, sampling.max_tokens),
                group_size=sampling.local_group_size,
                lora_rank=0 if rl.enabled is False else rl.lora_rank,
                micro_batch_tokens=rl.micro_batch_tokens,
                pairs=rl.learner == "dpo",
                vllm_gpus=vllm_gpus,
            )
            yield MemoryPlan(model, shape, work, settings, card)


def _can_quantize(shape: Shape) -> bool:
    return not shape.stored_bits and extras.has_4bit()


def _lengths(context: int, max_tokens: int | None) -> tuple[int, int]:
    """A reply costs more than a prompt, so without a limit it is taken to fill most of the window."""
    reply = min(max_tokens or context - min(defaults.MIN_PROMPT_TOKENS, context // 2), context)
    return context - reply, reply


def _alternatives(plan: MemoryPlan) -> Iterator[tuple[str, MemoryPlan]]:
    work = plan.work

    def changed(**changes: Any) -> MemoryPlan:
        return replace(plan, work=replace(work, **changes))

    if _can_quantize(plan.shape):
        without_vllm = " and vllm.enabled = false" if work.vllm_gpus is not None else ""
        yield f'set sampling.quantization = "4bit"{without_vllm}', changed(quantized=True, vllm_gpus=None)
    yield 'set sampling.dtype = "auto"', changed(dtype=torch.bfloat16)
    for context in range((plan.context_tokens - 1) // _CONTEXT_STEP * _CONTEXT_STEP, _CONTEXT_STEP, -_CONTEXT_STEP):
        reply = min(work.reply_tokens, context // 2)
        if (shorter := changed(prompt_tokens=context - reply, reply_tokens=reply)).fits:
            yield f"set sampling.context_tokens = {context} and sampling.max_tokens = {reply}", shorter
            break
    for size in range(work.group_size - 1, 1, -1):
        if (smaller := changed(group_size=size)).fits:
            yield f"set sampling.group_size = {size}", smaller
            break
    yield f"set rl.micro_batch_tokens = {work.reply_tokens}", changed(micro_batch_tokens=work.reply_tokens)
    yield "add --no-rl", changed(lora_rank=0)
