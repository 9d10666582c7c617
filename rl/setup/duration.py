"""About how long a model takes to sample and to train, from its size and from what the hardware can do at best."""

from contextlib import suppress
from typing import NamedTuple

import psutil
import torch

from skerry.evolve.config.defaults import SERVER_CONCURRENCY
from skerry.rl.learning.schedule import groups_in_flight
from skerry.rl.models.planning import MemoryPlan

_SHARE_OF_BANDWIDTH, _SHARE_OF_OPERATIONS = 0.6, 0.35
_LAUNCH_SECONDS = 0.001  # Without vLLM, Python takes about this long to start one layer's kernels.
# These are the 16-bit operations of one multiprocessor in a cycle, by compute capability. Other GPUs do 1,024.
_OPERATIONS = {(8, 0): 2048, (9, 0): 4096, (10, 0): 8192, (10, 3): 8192}


class Speed(NamedTuple):
    """Bytes read and operations done in a second, at best."""

    bandwidth: float
    operations: float


_CORE, _COMMON_GPU = Speed(20e9, 400e9), Speed(1e12, 150e12)


def model_hours(plan: MemoryPlan, device: str, replies: int, prompt_tokens: int, reply_tokens: int) -> float:
    """The time to draw these replies and to train on them, without that of their evaluation."""
    work, shape, speed = plan.work, plan.shape, _speed(plan, device)
    operations, at_once = _SHARE_OF_OPERATIONS * speed.operations, work.group_size
    if work.vllm_gpus is not None:
        groups = groups_in_flight(plan.given, on_gpu=True) if work.lora_rank else SERVER_CONCURRENCY
        at_once *= plan.given.concurrency or min(groups, SERVER_CONCURRENCY)
    cache = at_once * (prompt_tokens + reply_tokens / 2) * len(shape.layers) * shape.cache_features
    step = max(
        (plan.peak.weights + cache * work.dtype.itemsize) / (_SHARE_OF_BANDWIDTH * speed.bandwidth),
        2 * shape.parameters * at_once / operations,
        _LAUNCH_SECONDS * len(shape.layers) if work.vllm_gpus is None else 0,
    )
    prompts = replies / work.group_size * prompt_tokens
    sampling = replies / at_once * reply_tokens * step + 2 * shape.parameters * prompts / operations
    # A LoRA takes a pass forward, another to recompute it, and one backward. A KL penalty adds the base model's.
    passes = (3 + bool(plan.given.rl.kl)) * plan.given.rl.epochs if work.lora_rank else 0
    training = passes * 2 * shape.parameters * (prompts + replies * reply_tokens) / operations
    return (sampling + training) / 3600


def _speed(plan: MemoryPlan, device: str) -> Speed:
    if not plan.card:
        return Speed(*(value * (psutil.cpu_count(logical=False) or 1) for value in _CORE))
    if device.startswith("cuda"):
        found = torch.cuda.get_device_properties(torch.device(device).index or 0)
        with suppress(AttributeError):  # Builds for other makers' GPUs lack the clock rates, which are in kHz.
            in_a_cycle = found.multi_processor_count * _OPERATIONS.get((found.major, found.minor), 1024)
            return Speed(
                2e3 * found.memory_clock_rate * found.memory_bus_width / 8, 1e3 * found.clock_rate * in_a_cycle
            )
    return _COMMON_GPU
