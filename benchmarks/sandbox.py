"""The sandbox's cost for one candidate, and for one call through the proxy."""

import asyncio
import time
from statistics import median
from typing import Any

import numpy as np

from skerry import Problem
from skerry.evaluators.pool import LocalPool
from skerry.evolve.config.loading import validate

CANDIDATES, CALLS = 500, 5000
PROGRAM = "def echo(value):\n    return value\n"


def one_call(program: Any) -> float:
    return program.echo(1.0)


def microseconds_a_call(program: Any) -> float:
    array, began = np.arange(100.0), time.perf_counter()
    for _ in range(CALLS):
        program.echo(array)
    return 1e6 * (time.perf_counter() - began) / CALLS


async def measure(disable: list[str]) -> None:
    settings = validate({"sandbox": {"disable": disable}})
    async with LocalPool(Problem(PROGRAM, one_call), settings) as pool:
        await pool.evaluate(PROGRAM)
        began = time.perf_counter()
        for _ in range(CANDIDATES):
            assert (await pool.evaluate(PROGRAM)).score == 1
        milliseconds = 1000 * (time.perf_counter() - began) / CANDIDATES
    async with LocalPool(Problem(PROGRAM, microseconds_a_call), settings) as pool:
        call = median([(await pool.evaluate(PROGRAM)).score for _ in range(5)])
    layers = ", ".join(name for name, active in pool.protections.items() if active)
    print(f"{layers}: {milliseconds:.1f} ms a candidate, {call:.0f} µs a call with 100 floats each way")


if __name__ == "__main__":
    asyncio.run(measure([]))
    asyncio.run(measure(["namespaces"]))
