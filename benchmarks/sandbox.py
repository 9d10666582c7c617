"""The sandbox's CPU time for one candidate of each size, and its wall time for one call through the proxy."""

import asyncio
import time
from contextlib import suppress
from statistics import median
from typing import Any

import numpy as np
import psutil

from skerry import Problem
from skerry.evaluators.pool import LocalPool
from skerry.evolve.config.loading import validate

CALLS = 5000
CANDIDATES = {0: 500, 10: 100, 100: 20}  # Each size in KB maps to the number of evaluations.
PROGRAM = "def echo(value):\n    return value\n"


def one_call(program: Any) -> float:
    return program.echo(1.0)


def microseconds_a_call(program: Any) -> float:
    array, began = np.arange(100.0), time.perf_counter()
    for _ in range(CALLS):
        program.echo(array)
    return 1e6 * (time.perf_counter() - began) / CALLS


def program_of(kilobytes: int) -> str:
    return PROGRAM + "".join(f"def f{n:04}(x):\n    return {n:4} * x + sum(range(x))\n" for n in range(20 * kilobytes))


def cpu_seconds() -> float:
    """Sum the CPU time of the workers, the fork servers and the candidates that they have reaped."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


async def measure(disable: list[str]) -> None:
    settings, costs = validate({"sandbox": {"disable": disable}}), []
    async with LocalPool(Problem(PROGRAM, one_call), settings) as pool:
        await pool.evaluate(PROGRAM)
        for kilobytes, count in CANDIDATES.items():
            source, began = program_of(kilobytes), cpu_seconds()
            for _ in range(count):
                assert (await pool.evaluate(source)).score == 1
            costs.append(f"{1000 * (cpu_seconds() - began) / count:.1f} ms at {kilobytes} KB")
    async with LocalPool(Problem(PROGRAM, microseconds_a_call), settings) as pool:
        call = median([(await pool.evaluate(PROGRAM)).score for _ in range(5)])
    layers = ", ".join(name for name, active in pool.protections.items() if active)
    print(f"{layers}: CPU a candidate {', '.join(costs)}; {call:.0f} µs a call with 100 floats each way")


if __name__ == "__main__":
    asyncio.run(measure([]))
    asyncio.run(measure(["namespaces"]))
