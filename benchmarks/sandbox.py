"""The sandbox's CPU time for one candidate of each size, and the wall time of calls through the proxy."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import psutil

from skerry import Problem
from skerry.evaluators.pools.local import LocalPool
from skerry.evolve.config.loading import validate

CALLS, SMALL_CALLS, LARGE_CALLS, LARGE_MB = 5000, 100_000, 20, 100
CANDIDATES = {0: 500, 10: 100, 100: 20}  # Each size in KB maps to the number of evaluations.
PROGRAM = "def echo(value):\n    return value\n"


CALLED = PROGRAM + "def total(array):\n    return array.sum()\nclass Echo:\n    echo = staticmethod(echo)\n"


def one_call(program: Any) -> float:
    return program.echo(1.0)


def seconds_each(work: Callable[[], object], count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        work()
    return (time.perf_counter() - began) / count


def small_calls(program: Any) -> dict[str, float]:
    array, handle = np.arange(100.0), program.Echo()
    return {
        "score": 0,
        "µs a call with one float": 1e6 * seconds_each(lambda: program.echo(1.0), CALLS),
        "µs with 100 floats each way": 1e6 * seconds_each(lambda: program.echo(array), CALLS),
        "µs a method call": 1e6 * seconds_each(lambda: handle.echo(1.0), CALLS),
        "µs in a map of 100,000": 1e6 * seconds_each(lambda: program.echo.map(range(SMALL_CALLS)), 1) / SMALL_CALLS,
        "µs in a map with 100 floats": 1e6 * seconds_each(lambda: program.echo.map([array] * CALLS), 1) / CALLS,
    }


def large_input(program: Any) -> dict[str, float]:
    array = np.random.default_rng(0).random(LARGE_MB * 2**17)
    frozen = np.frombuffer(array.tobytes())
    figures = {"score": 0.0}
    for name, value in (("an array", array), ("an immutable array", frozen)):
        for call, count in (("first call", 1), ("second", 1), ("later ones", LARGE_CALLS)):
            seconds = seconds_each(partial(program.total, value), count)
            figures[f"ms to sum {name} of {LARGE_MB} MB, {call}"] = 1e3 * seconds
    return figures | {"ms to sum it without a sandbox": 1e3 * seconds_each(array.sum, LARGE_CALLS)}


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
    settings, costs = validate({"limits": {"seconds": 60}, "sandbox": {"disable": disable}}), []
    async with LocalPool(Problem(PROGRAM, one_call), settings) as pool:
        await pool.evaluate(PROGRAM)
        for kilobytes, count in CANDIDATES.items():
            source, began = program_of(kilobytes), cpu_seconds()
            for _ in range(count):
                assert (await pool.evaluate(source)).score == 1
            costs.append(f"{1000 * (cpu_seconds() - began) / count:.1f} ms at {kilobytes} KB")
    layers = ", ".join(name for name, active in pool.protections.items() if active)
    print(f"{layers}: CPU a candidate {', '.join(costs)}")
    for evaluate in (small_calls, large_input):
        async with LocalPool(Problem(CALLED, evaluate), settings) as pool:
            results = [await pool.evaluate(CALLED) for _ in range(5)]
        assert all(result.outcome == "ok" for result in results), results
        for name in results[0].metrics:
            print(f"  {median(result.metrics[name] for result in results):7.1f} {name}")


if __name__ == "__main__":
    asyncio.run(measure([]))
    asyncio.run(measure(["namespaces"]))
