"""A program in another language: it is compiled and run inside the sandbox, and timed from outside."""

import random
import time
from typing import Any

import numpy as np

from skerry import Invalid

LARGEST = 2_000_000
IS_PRIME = np.arange(LARGEST) > 1
for _factor in range(2, int(LARGEST**0.5) + 1):
    IS_PRIME[_factor * _factor :: _factor] = False


def stage_compile(program: Any, sandbox: Any) -> None:
    sandbox.run(["cc", "-O2", "program.c", "-o", "program", "-lm"])


def stage_small_cases(program: Any, sandbox: Any) -> None:
    for n in (0, 2, 3, 25, 26, 1000):
        _timed(sandbox, n)


def evaluate(program: Any, sandbox: Any) -> float:
    return _timed(sandbox, random.randrange(LARGEST - 20_000, LARGEST))


def _timed(sandbox: Any, n: int) -> float:
    began = time.perf_counter()
    answer = sandbox.run(["./program", str(n)]).stdout
    milliseconds = 1000 * (time.perf_counter() - began)
    if answer.strip() != str(IS_PRIME[:n].sum()):
        raise Invalid(f"the count is wrong for n = {n}")
    return milliseconds
