import asyncio
import math
import os
import time
from itertools import chain, cycle, repeat
from random import Random

import pytest
from filelock import FileLock

from skerry import Problem
from skerry.evaluators.requests import Measure
from skerry.evaluators.scoring.timing import Timed
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.types import Direction, Evaluation, Outcome, Owner
from support.tools import Scorer


class NoisyPool:
    """A program is its true time, and then any label. Each run is delayed at random."""

    def __init__(self, noise=0.1, times=None):
        self.rng, self.noise, self.times = Random(0), noise, times
        self.running, self.inputs, self.functions, self.size = 0, [], set(), 2

    async def evaluate(self, source, start=None):
        return Evaluation(Outcome.OK, 0.0)

    async def run(self, request):
        source, seed = request.source, request.seed
        assert not self.running
        self.running += 1
        await asyncio.sleep(0)
        self.running -= 1
        self.inputs.append(seed)
        true = next(self.times) if self.times and source != "1" else float(source.split()[0])
        return Evaluation(Outcome.OK, true * math.exp(self.rng.expovariate(1 / self.noise)))


@pytest.fixture(autouse=True)
def own_lock_and_repeatable_order(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("secrets.choice", Random(0).choice)


def scores(pool, sources, direction=Direction.MAXIMIZE):
    async def together():
        timed = Timed(pool, "1", Timing(), direction)
        return await asyncio.gather(*(timed.evaluate(one, record=direction.fitness(1)) for one in sources))

    return asyncio.run(together())


def test_equal_programs_gain_nothing_and_are_timed_alone_on_shared_fresh_inputs():
    results = scores(pool := NoisyPool(), [f"1 {number}" for number in range(40)])
    assert max(result.score for result in results) == 1
    assert max(result.metrics["speedup"] for result in results) > 1.01
    assert pool.inputs[::2] == pool.inputs[1::2] and len(set(pool.inputs)) == len(pool.inputs) / 2


@pytest.mark.parametrize("direction", Direction)
def test_a_true_gain_is_found_and_its_equals_do_not_displace_it(direction):
    first, *equals, slower = scores(NoisyPool(), [*(f"0.8 {number}" for number in range(10)), "2"], direction)
    low, high = first.metrics["speedup_interval"]
    assert 1 < low < 1.25 < high
    assert first.score == pytest.approx(1.25 if direction is Direction.MAXIMIZE else 0.8, rel=0.06)
    assert all(direction.fitness(other.score) < direction.fitness(first.score) for other in equals)
    assert direction.fitness(slower.score) < direction.fitness(1)


def test_a_lucky_streak_does_not_survive_a_fresh_timing():
    (result,) = scores(NoisyPool(0.001, iter([0.5] * 5 + [1] * 100)), ["lucky"])
    assert result.score == 1 and "within noise" in result.feedback


def test_a_seed_that_fails_its_benchmark_is_not_the_candidates_fault():
    class Broken(NoisyPool):
        async def run(self, request):
            return Evaluation(Outcome.TIMEOUT) if request.source == "1" else Evaluation(Outcome.OK, 1.0)

    assert scores(Broken(), ["1 other"])[0].owner is Owner.EVALUATOR


def test_all_of_the_programs_time_counts_and_none_of_the_evaluators():
    def benchmark(program, sandbox, untimed):
        with untimed():
            sandbox.run(["sleep", "0.6"])
        time.sleep(0.6)
        return program.work()

    remembers = "import os\ndef work():\n    new = not os.path.exists('table')\n    open('table', 'w')\n    return new"
    with Scorer(Problem(remembers, lambda program: program.work(), benchmark=benchmark)) as score:

        def measured(source):
            return score.runner.run(score.pool.run(Measure(source)))

        assert score(remembers).outcome == "ok"
        assert measured(remembers).score < 0.6
        assert measured(f"import time\ntime.sleep(0.2)\n{remembers}").score > 0.2
        assert measured("def work(): return False").outcome == "invalid"


def test_a_slow_tail_is_no_gain():
    (result,) = scores(NoisyPool(0.01, cycle([0.25, 0.25, 17, 0.25, 0.25, 0.25])), ["tail"])
    assert result.score <= 1 and result.metrics["speedup"] < 0.5


def test_one_delay_by_the_machine_does_not_hide_a_gain():
    (result,) = scores(NoisyPool(0.01, chain([0.5, 3], repeat(0.5))), ["delayed once"])
    assert result.score == pytest.approx(2, rel=0.05)


def test_a_rejected_record_is_no_longer_the_bar():
    async def after_a_rejection():
        timed = Timed(NoisyPool(0.01), "1", Timing(), Direction.MAXIMIZE)
        await timed.evaluate("2", record=(await timed.evaluate("0.1", record=1)).score)
        return await timed.evaluate("0.5", record=1)

    assert asyncio.run(after_a_rejection()).metrics["pairs"] >= 10


def test_a_wait_for_another_runs_timing_is_told(tmp_path):
    told, other = [], FileLock(tmp_path / f"skerry-timing-{os.getuid()}.lock")

    def wait(topic, reason):
        told.append(reason)
        other.release()

    other.acquire()
    asyncio.run(Timed(NoisyPool(), "1", Timing(), Direction.MAXIMIZE, wait).evaluate("1"))
    assert "another run" in told[0] and told[-1] == ""
