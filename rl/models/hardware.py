"""Where a local model runs, and in which precision."""

import os
import re
import subprocess
from contextlib import suppress
from typing import NamedTuple

import torch

from skerry.evolve.errors import InputError

_LEAST_DRIVER = {"12": 525, "13": 580}  # This is for each major version of CUDA.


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
    trouble = why_no_gpu()
    available = {
        "cuda": torch.cuda.is_available() and not trouble,
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        return next(kind for kind, present in available.items() if present)
    if not (match := re.fullmatch(r"(cpu|mps|cuda)(?::(\d+))?", wanted)):
        raise InputError(f"sampling.device is {wanted!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if trouble and match[1] == "cuda":
        raise InputError(f"sampling.device is {wanted}. {trouble}")
    if not available[match[1]] or (match[2] and int(match[2]) >= torch.cuda.device_count()):
        raise InputError(f"sampling.device is {wanted}, which torch cannot find here. Try `skerry doctor`.")
    return wanted


def why_no_gpu() -> str:
    """Why torch cannot use this machine's NVIDIA GPU. It is empty if torch can, or if there is none."""
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        built = [int(found[1]) for name in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", name))]
        if not built or 10 * card.major + card.minor >= min(built):
            return ""
        return (
            f"The {card.name} cannot be used: it needs kernels for sm_{card.major}{card.minor}, and those of torch "
            f"{torch.__version__} begin at sm_{min(built)}. Install a build of torch for CUDA 12.6."
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (found_by_driver := _ask_driver()):
        return ""
    name, _, driver = found_by_driver.rpartition(", ")
    if not torch.version.cuda:
        return f"The {name} cannot be used: torch {torch.__version__} has no CUDA. Install a build that has."
    least = _LEAST_DRIVER.get(torch.version.cuda.partition(".")[0], 0)
    if int(driver.partition(".")[0]) >= least:
        return f"The {name} cannot be used: CUDA does not start. Check CUDA_VISIBLE_DEVICES and the driver."
    return (
        f"The {name} cannot be used: its driver is {driver}, and torch {torch.__version__} is built for CUDA "
        f"{torch.version.cuda}, which needs {least} or later. Upgrade the driver, or install torch for an older CUDA."
    )


def _ask_driver() -> str:
    """The first GPU's name and the driver's version, as in `NVIDIA L4, 550.54.15`."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.partition("\n")[0]
    return ""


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
