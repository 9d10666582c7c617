"""Measuring one finalist on runs that selection never saw."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Protocol

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.requests import AUDITS, SECOND_WORKLOAD, Audit, Evaluate, Measure, Probe, WorkerRequest
from skerry.evaluators.scoring.noise import (
    MEAN_METRIC,
    RUNS_METRIC,
    Gain,
    all_alike,
    is_constructed,
    mean_of,
    scores_of,
)
from skerry.evaluators.scoring.timing import Timed
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.speedups import describe_speedup
from skerry.evolve.types import Direction, Evaluation, Outcome, Owner, Program

_TRIES, _FIRST_LOOK, _FALSE_CLAIMS = 4, 4, 0.02
_NOISY_FINALISTS = 5
# These reach later prompts, so they tell nothing of the calls and the workload that are kept from the search.
_FAILED_AUDIT = "It does not behave as the original does, on an input that prompts never show."
_FAILED_HOLDOUT = "Its gain does not hold on a second workload."


class Finalist(NamedTuple):
    """A stored program, with its parent's solution and its own."""

    program: Program
    start: str | None = None
    solution: str | None = None
    bonus: float = 0  # A model's tests added this to the evaluator's score.


class Finding(NamedTuple):
    """What a trial found. A `result` replaces the stored one, and `text` is for the user."""

    is_gain: bool
    text: str = ""
    result: Evaluation | None = None
    at_most: float = math.inf  # The finalist's fitness is probably no higher.


class Trial(Protocol):
    """The last test of a run's best programs against its seed."""

    def takes(self, program: Program) -> bool:
        """Tell whether a program is worth a trial. None that ranks below one which is not gets one."""

    async def run(self, finalist: Finalist) -> Finding:
        """Measure a finalist. It raises Unmeasured if the evaluator or the machine keeps failing."""

    def seed_result(self) -> Evaluation | None:
        """The seed's fresh result, if the trials gave it one."""


class Unmeasured(SkerryError):
    """A finalist could not be measured, through no fault of its own."""


class TimedTrial:
    """A finalist must pass the hidden checks, be faster once more, and be faster on any second workload."""

    def __init__(self, pool: Pool, timed: Timed, seed: Program, direction: Direction) -> None:
        self._pool, self._timed, self._seed, self._direction = pool, timed, seed, direction

    def takes(self, program: Program) -> bool:
        return program.fitness > self._seed.fitness

    def seed_result(self) -> None:
        return None

    async def run(self, finalist: Finalist) -> Finding:
        program, metrics = finalist.program, dict(finalist.program.metrics)
        if AUDITS in self._pool.functions:
            audit = await _own_result(partial(self._pool.run, Audit(program.source)))
            if audit.outcome is not Outcome.OK:
                return Finding(False, audit.feedback, Evaluation(Outcome.INVALID, feedback=_FAILED_AUDIT))
            metrics |= {name: metrics.get(name, 0) + more for name, more in audit.metrics.items()}
        result = await _own_result(partial(self._timed.retime, program.source, program.metrics))
        if result.score is None:
            return Finding(False, result.feedback, result)
        timing = f"It runs at {describe_speedup(result.metrics)} on fresh runs"
        result = replace(
            result, score=result.score + finalist.bonus, feedback=f"{timing}.", signature=program.signature
        )
        if result.score == 1 + finalist.bonus:
            return Finding(False, f"{timing}, which is no gain.", result)
        if SECOND_WORKLOAD in self._pool.functions:
            second = await _own_result(partial(self._timed.retime, program.source, {}, holdout=True))
            seen = second.feedback or f"On the holdout it runs at {describe_speedup(second.metrics)}"
            if second.score in (None, 1):
                return Finding(
                    False, f"{_FAILED_HOLDOUT} {seen}.", replace(result, score=1.0, feedback=_FAILED_HOLDOUT)
                )
            timing += f", and at {describe_speedup(second.metrics)} on the holdout"
        high = result.metrics["speedup_interval"][1]
        at_most = high if self._direction is Direction.MAXIMIZE else -1 / high
        return Finding(True, f"{timing}. {describe_comparison(metrics)}".strip(), result, at_most)


class NoisyTrial:
    """A finalist and the seed are scored with the same fresh random seeds, until the gain is clear or out of reach.

    Where no noise has been seen, a finalist that repeats its score needs no more. `first_seed` is one that no
    evaluation has had.
    """

    def __init__(
        self, pool: Pool, seed: Finalist, direction: Direction, most_runs: int, first_seed: int, *, is_noisy: bool
    ) -> None:
        self._pool, self._seed, self._direction, self._is_noisy = pool, seed, direction, is_noisy
        self._most_runs, self._first_seed, self._tried = most_runs, first_seed, 0
        self._results: dict[WorkerRequest, Evaluation] = {}
        self._seed_runs: dict[int, Evaluation] = {}

    def takes(self, program: Program) -> bool:
        measured = self._direction.fitness(program.metrics.get(MEAN_METRIC, program.score))
        has_room = not self._is_noisy or self._tried < _NOISY_FINALISTS
        return has_room and max(measured, program.fitness) > self._seed.program.fitness

    def seed_result(self) -> Evaluation | None:
        return self._fresh(self._seed, self._seed_runs) if len(self._seed_runs) > 1 else None

    async def run(self, finalist: Finalist) -> Finding:
        program = finalist.program
        if not self._is_noisy and not await is_constructed(program.score, finalist.solution, self._pool):
            again = await self._score(finalist, self._first_seed, holdout=False)
            if again.score is None:
                return Finding(False, f"It fails with another random seed: {again.feedback}", again)
            self._is_noisy = not all_alike([program.score, again.score])
        finding = Finding(True, at_most=program.fitness)
        if self._is_noisy:
            self._tried += 1
            finding = await self._compare(finalist, holdout=False)
        if not finding.is_gain or SECOND_WORKLOAD not in self._pool.functions:
            return finding
        second = await self._compare(finalist, holdout=True)
        if second.is_gain:
            return finding._replace(text=f"{finding.text} {second.text}".strip())
        result = Evaluation(Outcome.OK, self._seed.program.score, program.metrics, _FAILED_HOLDOUT, program.signature)
        return Finding(False, f"{_FAILED_HOLDOUT} {second.text}", result)

    async def _compare(self, finalist: Finalist, *, holdout: bool) -> Finding:
        """The chance of a false claim is shared out among the finalists, and most of it goes to the first."""
        confidence = 1 - _FALSE_CLAIMS / max(2, self._tried * (self._tried + 1))
        runs: dict[int, Evaluation] = {}
        seeds: dict[int, Evaluation] = {}
        for seed in count(self._first_seed):
            runs[seed] = await self._score(finalist, seed, holdout=holdout)
            if runs[seed].score is None:
                return Finding(False, f"It fails on a fresh run: {runs[seed].feedback}", runs[seed])
            seeds[seed] = await self._score(self._seed, seed, holdout=holdout)
            if seeds[seed].score is None:  # The finalist is no worse for having scored where the seed does not.
                seeds[seed] = Evaluation(Outcome.OK, self._seed.program.score)
            elif not holdout:
                self._seed_runs[seed] = seeds[seed]
            gain = Gain.of(scores_of(runs.values()), scores_of(seeds.values()), self._direction)
            is_last = gain.runs == self._most_runs or (not self._is_noisy and not gain.error and gain.runs == 2)
            # Looking after every run would give luck many chances.
            is_look = gain.runs >= _FIRST_LOOK and gain.runs.bit_count() == 1
            if is_last or (is_look and (gain.mean > gain.margin(confidence) or gain.mean < gain.error / 2)):
                break
        result, margin = self._fresh(finalist, runs), gain.margin(confidence)
        change = self._direction.fitness(gain.mean)
        text = (
            f"On {gain.runs} fresh runs{' of the holdout' if holdout else ''} it scores {result.score:.6g}, against "
            f"{mean_of(seeds).score:.6g} for the seed: a change of {change:+.4g} "
            f"({100 * confidence:.4g}% interval {change - margin:+.4g} to {change + margin:+.4g})"
        )
        is_gain = gain.mean > margin
        text += "." if is_gain else ", which is within noise." if gain.mean >= -margin else ", which is no gain."
        return Finding(is_gain, text, result, self._direction.fitness(result.score or 0) + margin)

    async def _score(self, finalist: Finalist, seed: int, *, holdout: bool) -> Evaluation:
        source = finalist.program.source
        request = Measure(source, seed, holdout=True) if holdout else Evaluate(source, finalist.start, seed)
        if request not in self._results:
            run = (
                partial(self._pool.run, request)
                if holdout
                else partial(self._pool.evaluate, source, start=finalist.start, seed=seed)
            )
            result = await _own_result(run)
            # A program near its time limit can pass it once by chance.
            result = await _own_result(run) if result.outcome is Outcome.TIMEOUT else result
            self._results[request] = (
                result if result.score is None else replace(result, score=result.score + finalist.bonus)
            )
        return self._results[request]

    def _fresh(self, finalist: Finalist, runs: Mapping[int, Evaluation]) -> Evaluation:
        result, program = mean_of(runs), finalist.program
        kept = {name: value for name, value in program.metrics.items() if name != MEAN_METRIC}
        noted = {RUNS_METRIC: kept.get(RUNS_METRIC) or [program.score, *scores_of(runs.values())]}
        return replace(result, metrics={**kept, **result.metrics, **noted}, signature=program.signature)


async def prove_checks(pool: Pool) -> str:
    """Raise InputError if a broken seed passes the problem's checks. Otherwise give any notice for the user."""
    result = await _own_result(partial(pool.run, Probe()))
    if result.outcome is not Outcome.OK:
        raise InputError(result.feedback)
    return result.feedback


def describe_comparison(metrics: Mapping[str, Any]) -> str:
    """Say how much of a program's behaviour was compared with the original's, if any was."""
    if "lines_compared" not in metrics:
        return ""
    names = {"calls_compared": ("call", "calls"), "lines_compared": ("line of output", "lines of output")}
    names |= {"files_compared": ("written file", "written files")} if metrics.get("files_compared") else {}
    if not any(map(metrics.get, names)):
        return "Its commands print nothing to compare with the original's, so only the tests vouch for it."
    counts = [f"{metrics[key]:,} {words[metrics[key] != 1]}" for key, words in names.items() if key in metrics]
    return f"It matches the original on {' and '.join(filter(None, [', '.join(counts[:-1]), counts[-1]]))}."


async def _own_result(run: Callable[[], Awaitable[Evaluation]]) -> Evaluation:
    for _ in range(_TRIES):
        if (result := await run()).owner is Owner.CANDIDATE:
            return result
    raise Unmeasured(result.feedback)
