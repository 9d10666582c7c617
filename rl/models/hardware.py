"""Where a local model runs, and in which precision."""

import re
from typing import NamedTuple

import torch

from skerry.evolve.errors import InputError


class Card(NamedTuple):
    """A GPU, with its memory in bytes."""

    name: str
    memory: int
    has_bfloat16: bool


def find_card(device: str, gib: float | None = None) -> Card | None:
    """The GPU behind a device, if it is one. `gib` stands in for its memory."""
    if not device.startswith("cuda"):
        return None
    found = torch.cuda.get_device_properties(torch.device(device).index or 0)
    return Card(found.name, int(gib * 2**30) if gib else found.total_memory, found.major >= 8)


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


def choose_dtype(wanted: str, device: str | Card) -> torch.dtype:
    """The precision that `sampling.dtype` names. `auto` is bfloat16 where it is native, and float16 on other GPUs."""
    if wanted != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[wanted]
    if card := device if isinstance(device, Card) else find_card(device):
        return torch.bfloat16 if card.has_bfloat16 else torch.float16
    return torch.bfloat16 if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def gpu_count() -> int:
    """How many CUDA devices this process can see."""
    return torch.cuda.device_count()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Only CUDA's allocator raises a type of its own."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error)) is not None
    )
