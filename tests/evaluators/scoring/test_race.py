import asyncio
import math
from collections import Counter
from random import Random

import pytest

from skerry.evaluators.readings import CHECK_RUNS, Reading
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.turns import Turns
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.speedups import REMEMBERED, REMEMBERED_SHARE
from skerry.evolve.types import Direction, Evaluation, Outcome


class Machine:
    """A program is its true time, or one for each of a harness's benchmarks, and then any label after a `#`."""

    size, functions = 2, frozenset()

    def __init__(self, noise=0.005, **metrics):
        self.rng, self.noise, self.metrics = Random(0), noise, metrics
        self.load, self.runs, self.now = 1, Counter(), 0

    def reading(self, source):
        words = source.partition("#")[0].split()
        times = [self.load * float(word) * math.exp(self.rng.gauss(0, self.noise)) for word in words]
        self.runs[source] += 1
        self.now += times[0]
        if len(times) == 1:
            return Reading(times[0], peak_mb=100 * float(words[0]))
        return Reading(1, 0, "harness", {f"b{number}": one for number, one in enumerate(times)}, len(times))

    async def evaluate(self, source, start=None):
        runs = [self.reading(source)._asdict() for _ in range(1 if self.runs else 3)]
        return Evaluation(Outcome.OK, 0.0, {CHECK_RUNS: runs, **self.metrics})

    async def run(self, request):
        return self.reading(request.source).as_result()

    def monotonic(self):
        return self.now


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Start a search on a machine, and give the function that scores its next program."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("secrets.choice", Random(0).choice)

    def start(machine, seed="1"):
        monkeypatch.setattr("skerry.evaluators.scoring.stopping.time", machine)
        timed = Timed(machine, seed, Timing(), Direction.MAXIMIZE)

        def score(source):
            return runner.run(timed.evaluate(source, record=1))

        score.finalist = lambda source: runner.run(timed.retime(source, {}))
        score(seed)
        return score

    with asyncio.Runner() as runner:
        yield start


def test_programs_that_are_no_new_best_leave_after_a_run_or_two(search):
    score = search(machine := Machine())
    best = score("0.8")
    machine.runs.clear()
    equals, slower, between = [score(f"0.8 #{number}") for number in range(10)], score("1.3"), score("0.9")
    assert machine.runs.total() <= 3 * 12
    assert all(1.2 < one.score < best.score for one in equals)
    assert (slower.score, between.score) == pytest.approx((1 / 1.3, 1 / 0.9), rel=0.03)
    assert CHECK_RUNS not in slower.metrics


def test_a_finalist_is_measured_on_fresh_runs_of_both_with_time_and_memory(search):
    score = search(machine := Machine())
    score("0.5")
    machine.runs.clear()
    metrics = score.finalist("0.5").metrics
    assert machine.runs == {"1": metrics["pairs"], "0.5": metrics["pairs"]} and metrics["pairs"] >= 5
    assert (metrics["seed_seconds"], metrics["benchmark_seconds"]) == pytest.approx((1, 0.5), rel=0.02)
    assert (metrics["seed_peak_mb"], metrics["peak_mb"]) == (100, 50)


@pytest.mark.parametrize(("load", "source", "expected"), [(0.7, "1 #equal", 1), (1.5, "0.8", 1.25)])
def test_what_is_known_of_the_seed_does_not_outlast_a_change_of_load(search, load, source, expected):
    score = search(machine := Machine())
    score("0.9"), score("1.2")
    machine.load = load
    assert score(source).score == pytest.approx(expected, rel=0.02)


def test_a_regression_in_one_benchmark_is_no_gain(search):
    score = search(Machine(0.03), "1 1 1")
    result, finalist = score("0.1 1.25 1"), score.finalist("0.1 1.25 1")
    assert result.score < 1 < result.metrics["speedup"] and "times in b1" in result.feedback
    assert finalist.score == 1 and finalist.metrics["regression"] == "b1"


def test_noise_in_one_of_many_is_no_regression_and_a_gain_in_one_counts(search):
    score = search(Machine(0.02), "1 " * 20)
    results = [score.finalist(f"0.7 {'1 ' * 19}#{number}") for number in range(3)]
    assert all(result.score > 1 for result in results)
    assert results[0].metrics["benchmarks"]["b0"]["speedup"] == pytest.approx(1 / 0.7, rel=0.05)


@pytest.mark.parametrize(("source", "reason"), [("0.5 0.5", "no longer reports b2"), ("1 1 1 0.01", "other figures")])
def test_a_benchmark_may_not_vanish_or_appear(search, source, reason):
    result = search(Machine(), "1 1 1")(source)
    assert result.outcome is Outcome.INVALID and reason in result.feedback


def test_a_cache_gains_nothing_in_a_harness(search):
    result = search(Machine(**{REMEMBERED: 0.3, REMEMBERED_SHARE: 0.95}), "1 1")("0.001 0.001")
    assert result.score == 1 and "remembering" in result.feedback


@pytest.mark.parametrize(("is_disturbed", "beside"), [(False, 2), (True, 0)])
def test_checks_use_the_spare_workers_unless_they_disturb(tmp_path, monkeypatch, is_disturbed, beside):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    async def counts():
        turns, done = Turns(3, 1, lambda: is_disturbed, None), asyncio.Event()

        async def check():
            async with turns.checking():
                await done.wait()

        async with turns.timing():
            checks = asyncio.gather(*(check() for _ in range(4)))
            await asyncio.sleep(0)
            during = turns.checks
        await asyncio.sleep(0.01)
        after = turns.checks
        done.set()
        await checks
        return during, after

    assert asyncio.run(counts()) == (beside, 3)
