"""The choice of parents, what counts as a real gain, and the paired test."""

from random import Random

import pytest
from scipy.stats import PermutationMethod, wilcoxon

from skerry.evolve.policy_check import Referee, choose_parents, signed_rank_test, summarise
from skerry.evolve.types import Outcome
from support.tools import program

RUN = [0, 100, 200, 40, 60]  # The usual gain is about 100, and the parent is the last.


def paired(trained, base, scale=1.0, offset=0.0, run=RUN, **metrics):
    def made(id, fitness):
        return fitness if isinstance(fitness, Outcome) else program(id, fitness * scale + offset, metrics=metrics)

    programs = [made(id, fitness) for id, fitness in enumerate(run)]
    sides = {"trained": trained, "base": base}
    return Referee(programs).pair(programs[-1], {side: [made(99, one) for one in sides[side]] for side in sides})


@pytest.mark.parametrize("seed", range(6))
def test_the_p_value_is_that_of_every_flip_of_the_signs(seed):
    rng = Random(seed)
    differences = [rng.randint(-2, 5) for _ in range(8)]
    decided = [one for one in differences if one]
    assert signed_rank_test(differences)[1] == pytest.approx(wilcoxon(decided, method=PermutationMethod()).pvalue)


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([-1, 2, 3, 4, 5, 6, 7, 8], "better"),
        ([-1, -1, -1, -1, -1, -1, 0, 0], "worse"),
        ([1, 2, 3, 4, 5, 0, 0, 0], "within noise"),
        ([1e300, -1, 2, -3, 4, -5, 6, -7], "within noise"),
        ([0, 0], "within noise"),
    ],
)
def test_eight_parents_can_give_a_verdict(differences, verdict):
    assert signed_rank_test(differences)[0] == verdict


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, -1e12)])
def test_children_are_sorted_into_kinds_whatever_the_units(scale, offset):
    pair = paired([150, 80, 61, 60, 20, Outcome.ERROR], [90, Outcome.DUPLICATE], scale, offset)
    assert [pair["trained"][kind] for kind in ("gains", "repeats", "worse", "failed")] == [2, 2, 1, 1]
    assert (pair["trained"]["gain"], pair["difference"]) == pytest.approx((90 * scale, 60 * scale))
    assert summarise([pair])["base"] == {"gains": 0.5, "repeats": 0.5, "worse": 0, "failed": 0}


@pytest.mark.parametrize("child", [60, 60.5, 100, 200, 200.5], ids=["copy", "nudge", "known", "best", "nudged best"])
def test_copying_and_nudging_tie_with_failing(child):
    assert paired([child], [Outcome.ERROR])["difference"] == 0


def test_a_nudge_is_no_gain_after_the_run_has_stalled():
    assert paired([60.5], [Outcome.ERROR], run=[*RUN[:3], *[0] * 2000, 60])["difference"] == 0


def test_gains_that_differ_negligibly_are_a_tie():
    assert (paired([151], [150])["difference"], paired([160], [150])["difference"]) == (0, 10)


def test_a_gain_within_noise_is_none():
    assert [paired([150], [20], score_sd=deviation)["difference"] for deviation in (30.0, 1.0)] == [0, 90]


def test_parents_are_unseen_distinct_and_spread_over_the_better_half():
    programs = [program(id, id % 20) for id in range(40)]
    seen = {19, 18, 37, 36}
    assert [one.id for one in choose_parents(programs, seen, 4)] == [15, 13, 11, 9]
    assert [one.id for one in choose_parents(programs, seen, 32)] == list(range(15, -1, -1))
    assert choose_parents(programs, set(range(20)), 4) == []
