import asyncio
from random import Random

import pytest

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.scoring.noise import AveragedEvaluator, Variation
from skerry.evolve.config.scoring_settings import Noise
from skerry.evolve.types import Direction, Evaluation, Outcome


class NoisyPool(Pool):
    """A program is its true score, and then any label. `shared` noise is the same for one random seed."""

    def __init__(self, own=1.0, shared=0.0):
        self.rng, self.own, self.shared, self.calls, self.functions = Random(0), own, shared, 0, set()

    async def __aexit__(self, *_):
        pass

    async def run(self, request):
        self.calls += 1
        noise = self.rng.gauss(0, self.own) + Random(request.seed).gauss(0, self.shared)
        return Evaluation(Outcome.OK, float(request.source.split()[0]) + noise)


def search(pool, children, direction=Direction.MAXIMIZE, **noise):
    """Give the seed's result, and the children that set a record."""

    async def run():
        evaluator = AveragedEvaluator(pool, Noise(**noise), direction, Variation({"0"}))
        seed, records = await evaluator.evaluate("0"), []
        best = direction.fitness(seed.score)
        for child in children:
            if (fitness := direction.fitness((await evaluator.evaluate(child, record=best)).score)) > best:
                best, records = fitness, [*records, child]
        return seed, records

    return asyncio.run(run())


def test_a_steady_evaluator_costs_two_more_runs_in_all():
    seed, records = search(pool := NoisyPool(own=0), ["1", "0.5", "2"])
    assert (records, pool.calls, seed.metrics) == (["1", "2"], 6, {})


@pytest.mark.parametrize("direction", Direction)
def test_a_true_gain_is_a_record_and_its_equals_are_not(direction):
    gain = f"{direction.fitness(5)}"
    assert search(NoisyPool(), ["0 idle", gain, f"{gain} idle"], direction)[1] == [gain]


def test_clearly_worse_children_are_scored_once():
    assert not search(pool := NoisyPool(), [f"-9 {number}" for number in range(50)])[1]
    assert pool.calls == 9 + 50


def test_paired_seeds_show_a_gain_far_below_the_noise_that_they_share():
    assert search(NoisyPool(own=0.001, shared=10), ["-0.1", "0.1"])[1] == ["0.1"]


@pytest.mark.parametrize("confirm", [0, 1, 3])
def test_a_declared_number_of_fresh_runs_is_kept(confirm):
    search(before := NoisyPool(), [], confirm=confirm)
    assert search(pool := NoisyPool(), ["50"], confirm=confirm)[1] == ["50"]
    assert pool.calls == before.calls + 1 + confirm
