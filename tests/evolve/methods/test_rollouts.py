"""CoBA-RL's allocation against values worked out by hand, and its effect on a run."""

import re
from itertools import count
from random import Random
from statistics import fmean

import pytest
from pytest import approx

import skerry
from skerry.evolve.method import Setup
from skerry.evolve.methods.rollouts.allocation import allocate, preference, value
from skerry.evolve.methods.rollouts.method import RolloutSharing
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.types import Credit, Proposal
from support.server import rewrite
from support.tools import SEED, program, query


def test_the_preference_and_the_value():
    assert preference(0.8) == approx((8.2, 2.8))
    assert preference(0.3) == approx((2.072826, 8.927174))  # The sigmoid of -2 is 0.119203.
    assert value(12, 0.5, 3, 2, 3) == approx(0.632121 / 8, abs=1e-6)


@pytest.mark.parametrize(
    ("rates", "budget", "most", "expected"),
    [
        ([0.5] * 4, 32, 64, [8] * 4),
        ([0, 0.5, 1, 1], 29, 64, [9, 16, 2, 2]),  # The middle one gets 70% of 21, and the hard one the rest.
        ([0, 0.5, 1, 1], 29, 10, [10, 10, 4, 5]),
        ([0, 0.04], 53, 64, [27, 26]),
        ([1, 1], 12, 64, [6, 6]),
        ([0, 0.5], -9, 64, [2, 2]),
    ],
)
def test_allocations(rates, budget, most, expected):
    assert allocate(rates, 0.5, budget, most) == expected


def test_a_weak_model_favours_easy_prompts_and_a_strong_one_hard_prompts():
    # The favoured prompt takes all 16 that go by value, and the other 4 are shared as 3 to 1.
    assert allocate([0.25, 0.75], 0.9, 24, 64) == [5, 19]
    assert allocate([0.25, 0.75], 0.1, 24, 64) == [21, 3]


@pytest.mark.parametrize("parents", [1, 3, 40, 10**9])
def test_the_mean_size_is_kept_however_often_parents_recur(parents):
    sharing, rng, sizes = RolloutSharing(Setup(None, None, None)), Random(0), []
    for _ in range(300):
        parent, choices = rng.randrange(parents), RecordedChoices(rng)
        sizes.append(sharing.group_size(Proposal("diff", 0, (program(parent, 0),), size=8), None, choices))
        for _ in range(sizes[-1]):
            sharing.on_result(Credit(0, parent, 0, float(rng.random() < parent % 3 / 4), choices.origin))
    assert fmean(sizes) == approx(8, rel=0.05)
    assert 2 <= min(sizes) <= max(sizes) <= 64


def run_on_two_seeds(problem, out, stops, **settings):
    """No child of the seed that returns 0 gains, and every second child of the other does. Returns the groups."""
    calls = count(1)

    def model(prompt):
        parent, call = float(re.search(r"Current program.*?return ([\d.]+)", str(prompt), re.DOTALL)[1]), next(calls)
        return rewrite(call if parent and call % 2 else -call)

    islands, prompt = {"count": 1, "selection": "seeds", "elite_share": 0}, {"crossover": 0, "examples": 0}
    settings |= {"islands": islands, "prompt": prompt, "sampling": {"group_size": 6}, "concurrency": 1}
    for samples in stops:
        skerry.run(problem, out, model=model, quiet=True, workers=1, samples=samples, **settings)
    return query(out, "SELECT parent, count(*) FROM attempts WHERE sampled GROUP BY proposal ORDER BY proposal")


def two_seeds(evaluate):
    return skerry.Problem([SEED, SEED.replace("0", "0.5")], evaluate)


def test_the_parent_that_sometimes_gains_gets_more_replies_and_a_resume_keeps_that(tmp_path):
    problem = two_seeds(lambda program: program.value())
    assert {size for _, size in run_on_two_seeds(problem, tmp_path / "plain", [24])} == {6}
    groups = run_on_two_seeds(problem, tmp_path / "whole", [120], strategy="coba")
    barren, fertile = (fmean(size for parent, size in groups[:-1] if parent == seed) for seed in (0, -1))
    assert fertile > 1.5 * barren
    assert fmean(size for _, size in groups[:-1]) == approx(6, abs=0.5)
    stop = sum(size for _, size in groups[:7])
    assert run_on_two_seeds(problem, tmp_path / "resumed", [stop, 120], strategy="coba") == groups


def test_a_new_epoch_knows_no_rates_and_owes_no_replies(out):
    problem = two_seeds(lambda program, opponents: program.value())
    run_on_two_seeds(problem, out, [52], strategy="coba", epochs={"objective": "opponents", "samples": 40})
    sql = """SELECT min(id), json_extract(choices, '$.extra_rollouts') FROM attempts
        JOIN proposals ON number = proposal GROUP BY number"""
    extra = dict(query(out, sql))
    assert [extra[first] for first in (1, 41)] == ["0"] * 2
    assert len(set(extra.values())) > 2


def test_a_large_group_is_drawn_in_usual_batches_that_differ(problem, out, tiny_model, monkeypatch):
    from skerry.rl.backends.local.policy import LocalPolicy

    asked, sample = [], LocalPolicy.sample

    def spy(policy, proposal, size):
        asked.append((proposal.seed, size))
        return sample(policy, proposal, size)

    monkeypatch.setattr(LocalPolicy, "sample", spy)
    monkeypatch.setattr(RolloutSharing, "group_size", lambda *_: 10)
    settings = {"sampling": {"group_size": 4}, "edits": {"constants": 0, "expression": 0}, "strategy": "coba"}
    skerry.run(problem, out, model=tiny_model, quiet=True, workers=1, samples=10, **settings)
    assert [size for _, size in asked] == [4, 4, 2]
    assert len({seed for seed, _ in asked}) == 3
    assert query(out, "SELECT count(*) FROM proposals") == [(1,)]
