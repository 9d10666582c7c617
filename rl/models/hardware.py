"""Where a local model runs, and in which precision."""

import re

import torch

from skerry.evolve.config.defaults import CPU_MODEL, GPU_MODEL
from skerry.evolve.errors import InputError


def choose_device(wanted: str) -> str:
    """The device that `sampling.device` names, or the fastest one here."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(kind for kind, present in available.items() if present)
    if not (match := re.fullmatch(r"(cpu|mps|cuda)(?::(\d+))?", wanted)):
        raise InputError(f"sampling.device is {wanted!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if not available[match[1]] or (match[2] and int(match[2]) >= torch.cuda.device_count()):
        raise InputError(f"sampling.device is {wanted}, which torch cannot find here. Try `skerry doctor`.")
    return wanted


def choose_dtype(wanted: str, device: str) -> torch.dtype:
    """The precision that `sampling.dtype` names, or bfloat16 where the hardware computes in it."""
    if wanted != "auto":
        return torch.bfloat16 if wanted == "bfloat16" else torch.float32
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def default_model(device: str) -> str:
    """The model for a run that names none."""
    return GPU_MODEL if device.startswith("cuda") else CPU_MODEL


def gpu_count() -> int:
    """How many CUDA devices this process can see."""
    return torch.cuda.device_count()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Only CUDA's allocator raises a type of its own."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error)) is not None
    )
