"""On a machine kept busy, do equal programs claim no gain, and is a true gain of 20% found?

An argument gives the number of busy processes to start, which may be 0 if the machine has work of its own.
"""

import asyncio
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import Any

from skerry import Problem
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.scoring.choice import evaluator_for
from skerry.evolve.config.settings import Settings

EQUALS, FASTER, STEPS = 100, 10, 600_000
# The load comes and goes, which disturbs a timing more than a steady one does.
LOAD = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0, 0.4)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0, 0.1))
"""


def program(number: int, steps: int) -> str:
    return f"def work():\n    total_{number} = 0\n    for i in range({steps}):\n        total_{number} ^= i\n"


def workload(program: Any) -> None:
    program.work()


async def main() -> None:
    problem, settings = Problem(program(0, STEPS), workload, benchmark=workload), Settings()
    async with LocalPool(problem, settings) as pool:
        for title, count, steps in (("of equal speed", EQUALS, STEPS), ("20% faster", FASTER, round(STEPS / 1.2))):
            began, evaluator = time.monotonic(), evaluator_for(problem, settings, pool)
            results = [await evaluator.evaluate(program(number + 1, steps)) for number in range(count)]
            ratios = sorted(result.metrics["speedup"] for result in results)
            gains = sum((result.score or 0) > 1 for result in results)
            print(
                f"{count} programs {title}: {gains} gains claimed; ratios from {ratios[0]:.2f} to {ratios[-1]:.2f}; "
                f"{(time.monotonic() - began) / count:.1f} s each"
            )


if __name__ == "__main__":
    with ExitStack() as stack:
        for _ in range(int(sys.argv[1]) if sys.argv[1:] else 2 * usable_cores()):
            stack.callback(subprocess.Popen([sys.executable, "-c", LOAD]).kill)
        asyncio.run(main())
