"""Running a program and the seed on the same input, and making their readings comparable."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.readings import Reading
from skerry.evaluators.reply import evaluator_failure
from skerry.evaluators.requests import Measure
from skerry.evaluators.scoring.race import Race
from skerry.evaluators.scoring.speedup import Pair
from skerry.evaluators.scoring.turns import Turns
from skerry.evolve.errors import listed
from skerry.evolve.speedups import REMEMBERED, REMEMBERED_SHARE
from skerry.evolve.types import Evaluation, Outcome, Owner

_REMEMBERED_MARGIN = 1.5
_UNSTEADY = "The seed's benchmark does not print the same figures in every run, so they cannot be compared."


class FailedRun(Exception):
    """A run of the benchmark gave no reading, and the result says why."""

    def __init__(self, result: Evaluation) -> None:
        self.result = result


class Contest(NamedTuple):
    """A program's request for a run, and the metrics from its checks."""

    request: Measure
    metrics: Mapping[str, Any]


class Stopwatch:
    """Runs the benchmark, and tells the race of each of the seed's runs."""

    def __init__(self, pool: Pool, seed: str, race: Race, turns: Turns) -> None:
        self._pool, self._seed, self._race, self._turns = pool, seed, race, turns

    async def pair(self, contest: Contest) -> Pair:
        """Both get the same fresh input. A random order keeps any drift or rhythm from favouring one of them."""
        request = replace(contest.request, seed=secrets.randbits(31))
        if secrets.choice([True, False]):
            seed, own = await self.seed(request), await self.program(request)
        else:
            own, seed = await self.program(request), await self.seed(request)
        return self.counted(contest, seed, own)

    async def program(self, request: Measure) -> Reading:
        """Run a program once."""
        if (result := await self._pool.run(request)).score is None:
            raise FailedRun(result)
        return Reading.of(result)

    async def seed(self, request: Measure) -> Reading:
        """Run the seed once, on the input of a program's request."""
        was_alone, result = not self._turns.checks, await self._pool.run(replace(request, source=self._seed))
        if result.score is None and result.owner is Owner.CANDIDATE:
            result = evaluator_failure(f"The seed failed its benchmark ({result.outcome}): {result.feedback}")
        if result.score is None:
            raise FailedRun(result)
        if not request.holdout:
            self.note(Reading.of(result), was_alone=was_alone)
        return Reading.of(result)

    def note(self, seed: Reading, *, was_alone: bool = True) -> None:
        """Remember a run of the seed."""
        if self._race.latest and not seed.is_like(self._race.latest):
            raise FailedRun(evaluator_failure(_UNSTEADY))
        self._race.note(seed, was_alone=was_alone)

    def counted(self, contest: Contest, seed: Reading, own: Reading) -> Pair:
        """Hold a program to the seed's benchmarks, and add back what it saves by remembering repeated calls."""
        if difference := _difference(seed, own):
            raise FailedRun(Evaluation(Outcome.INVALID, feedback=f"With this edit, the benchmark {difference}."))
        seconds, share = (_REMEMBERED_MARGIN * contest.metrics.get(name, 0) for name in (REMEMBERED, REMEMBERED_SHARE))
        # It is not known which benchmark the cache serves, so each may lose its gain, and no more.
        benchmarks = {
            name: max(figure, min(figure + share * seed.benchmarks[name], seed.benchmarks[name]))
            for name, figure in own.benchmarks.items()
        }
        return seed, own._replace(seconds=own.seconds + seconds, benchmarks=benchmarks)


def _difference(seed: Reading, own: Reading) -> str:
    if missing := [name for name in seed.benchmarks if name not in own.benchmarks]:
        return f"no longer reports {listed(missing)}"
    return "" if own.is_like(seed) else "prints other figures than it does with the original"
