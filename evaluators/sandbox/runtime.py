"""Makes Python inside the sandbox reproducible. The interpreter may have neither NumPy nor the rest of Skerry."""

import io
import random
import signal
import sys
from functools import lru_cache
from typing import Any

from skerry.evaluators.sandbox.startup.sitecustomize import after_import

_entropy = random.Random()
_numpy_seed = 0


def prepare() -> None:
    """Set up the interpreter, once, with the patches that every candidate inherits."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    sys.argv = ["program.py"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    # Generators that are made without a seed draw one from `_entropy`, not from the system.
    after_import("numpy.random", _patch_numpy)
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
    global _numpy_seed
    _numpy_seed = seed
    _entropy.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)


def _patch_numpy(numpy_random: Any) -> None:
    numpy_random.bit_generator.randbits = _entropy.getrandbits
    numpy_random.seed(_numpy_seed)
