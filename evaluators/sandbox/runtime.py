"""Makes Python inside the sandbox reproducible, and lets honest multiprocessing work there."""

import _multiprocessing
import io
import mmap
import multiprocessing.heap
import os
import random
import sys
import tempfile
from ctypes import addressof, c_char
from functools import lru_cache
from typing import Any

import numpy.random.bit_generator

from skerry.evaluators.sandbox import libc

_entropy = random.Random()
_semaphores: list[mmap.mmap] = []


def prepare(scratch: str, *, shared_memory: bool) -> None:
    """Set up the fork server's interpreter once, with the paths and patches that every candidate inherits."""
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    tempfile.tempdir = scratch
    sys.argv = ["program.py"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    multiprocessing.set_start_method("fork")
    if libc.LINUX and not shared_memory:
        multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
        _multiprocessing.SemLock = _UnnamedSemaphores(_multiprocessing.SemLock)

    # Generators that are made without a seed draw one from `_entropy`, not from the system.
    numpy.random.bit_generator.randbits = _entropy.getrandbits  # type: ignore[attr-defined]
    seed_from = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_from(self, _entropy.getrandbits(128) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = random.random.__self__.seed  # type: ignore[attr-defined]


def seed_generators(seed: int) -> None:
    """Seed `random`, NumPy's global generator, and every generator that is later created without a seed."""
    random.seed(seed)
    _seed_once(seed)


@lru_cache(1)  # A fork inherits these generators as the fork server seeded them, and usually needs that same seed.
def _seed_once(seed: int) -> None:
    _entropy.seed(seed)
    numpy.random.seed(seed)


class _UnnamedSemaphores:
    """A SemLock factory whose semaphores forks can share without /dev/shm, which may be the host's."""

    def __init__(self, semlock: Any) -> None:
        self._rebuild, self.SEM_VALUE_MAX = semlock._rebuild, semlock.SEM_VALUE_MAX

    def __call__(self, kind: int, value: int, maximum: int, name: str, unlink: bool) -> Any:
        _semaphores.append(page := mmap.mmap(-1, mmap.PAGESIZE))
        address = addressof(c_char.from_buffer(page))
        libc.call("sem_init", address, 1, value)
        return self._rebuild(address, kind, maximum, None)
