"""A program in another language: it is compiled and run inside the sandbox, and timed against the seed."""

from typing import Any

import numpy as np

from skerry import Invalid

COMPILE = ["cc", "-O2", "program.c", "-o", "program", "-lm"]
LARGEST = 2_000_000
IS_PRIME = np.arange(LARGEST) > 1
for _factor in range(2, int(LARGEST**0.5) + 1):
    IS_PRIME[_factor * _factor :: _factor] = False


def evaluate(program: Any, sandbox: Any) -> None:
    sandbox.run(COMPILE)
    for n in (0, 2, 3, 25, 26, 1000):
        _check(sandbox, n)


def workload(program: Any, sandbox: Any, rng: np.random.Generator, untimed: Any) -> None:
    with untimed():
        sandbox.run(COMPILE)
    _check(sandbox, int(rng.integers(LARGEST - 20_000, LARGEST)))


def _check(sandbox: Any, n: int) -> None:
    if sandbox.run(["./program", str(n)]).stdout.strip() != str(IS_PRIME[:n].sum()):
        raise Invalid(f"the count is wrong for n = {n}")
