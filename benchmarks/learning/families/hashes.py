"""Spread keys whose bits come in fields over 64 buckets. The score is the logarithm of the collisions."""

from random import Random
from typing import Any

import numpy as np

from skerry import Invalid

SIGNATURE, START, IMPORTS = "bucket(key)", "key", ""
_BUCKETS, _KEYS = 64, 96


def description(member: int) -> str:
    return (
        "Hash a 32-bit integer key with shifts, xor and arithmetic. The lowest 6 bits of the integer that is returned "
        "choose a bucket. Keys differ in a few of their bits, high or low. The score grows with the collisions."
    )


def reference(member: int) -> str:
    """Knuth's multiplicative hash."""
    return "key * 2654435761 >> 26"


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _collisions(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _collisions(program, parameters["member"], sample=1)


def _collisions(program: Any, member: int, sample: int) -> float:
    """Each table's keys vary in a field of their own, so a hash must bring every field down to the lowest bits."""
    shifts = [Random(f"hashes/{member}/{low}").randrange(low, low + 4) for low in range(1, 25, 4)]
    rng, pairs = Random(f"hashes/{member}/{sample}"), []
    for shift in shifts:
        base = rng.getrandbits(32)
        buckets = program.bucket.map([base ^ field << shift for field in rng.sample(range(128), _KEYS)])
        if not all(isinstance(bucket, int) for bucket in buckets):
            raise Invalid("a bucket must be an integer")
        counts = np.bincount([bucket % _BUCKETS for bucket in buckets])
        pairs.append((counts * (counts - 1) / 2).sum())
    return float(np.log2(pairs).mean())
