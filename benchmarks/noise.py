"""Under pure noise, how often does a run claim a gain? How often is a true gain of two standard deviations found?

Whole runs of 150 children go through the store and the finals. A pool that adds noise stands in for the sandbox.
"""

import sys
import tempfile
from itertools import count
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any
from unittest.mock import patch

import skerry
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.requests import Evaluate, WorkerRequest
from skerry.evolve.types import Evaluation, Outcome

CHILDREN = 150


def one_run(number: int, gain: float) -> tuple[bool, bool, int]:
    """Tell whether a gain was claimed, whether it was the true one, and how many evaluations that took."""
    rng, labels, evaluations = Random(number), count(1), count()
    lucky = rng.randint(1, CHILDREN)

    def mutate(parents: Any, _: Random) -> str:
        label = next(labels)
        return f"value = {gain if label == lucky else 0}\nlabel = {label}\n"

    async def noisy(_: LocalPool, request: WorkerRequest) -> Evaluation:
        if not isinstance(request, Evaluate):
            return Evaluation(Outcome.OK)
        next(evaluations)
        return Evaluation(Outcome.OK, float(request.source.split()[2]) + rng.gauss(0, 1))

    with tempfile.TemporaryDirectory() as folder, patch.object(LocalPool, "run", noisy):
        problem = skerry.Problem("value = 0\n", lambda program: program.value)
        run = skerry.run(
            problem, Path(folder), operators=[mutate], samples=CHILDREN, concurrency=1, workers=1, quiet=True
        )
        (best,) = run.best()
    return best.id > 0, float(best.source.split()[2]) > 0, next(evaluations)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for title, gain in (("Pure noise", 0), ("One gain of 2 deviations", 2)):
        results = [one_run(1000 * gain + number, gain) for number in range(runs)]
        found, false = sum(true for _, true, _ in results), sum(claim and not true for claim, true, _ in results)
        cost = mean(evaluations for *_, evaluations in results)
        print(
            f"{title}: of {runs} runs, {found} find a true gain and {false} claim a false one. "
            f"A run takes {cost:.0f} evaluations."
        )
