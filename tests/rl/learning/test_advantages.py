import math

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from skerry.rl.learning.advantages import adaptive_beta, entropic


def kl_from_uniform(rewards):
    return entropy(softmax(adaptive_beta(rewards) * np.array(rewards)), np.ones(len(rewards)))


@pytest.mark.parametrize("scale", [1e-4, 1, 1e9])
def test_beta_reaches_its_target_at_any_scale_of_reward(scale):
    assert kl_from_uniform([scale * reward for reward in (0, 1, 2, 5)]) == pytest.approx(math.log(2))


def test_a_pair_aims_for_half_of_the_divergence_that_it_can_reach():
    assert kl_from_uniform([0, 1]) == pytest.approx(math.log(2) / 2)


@pytest.mark.parametrize("rewards", [[0, 0, 1e-12], [0, 1, 1e300]])
def test_extreme_gaps_give_finite_advantages_that_favour_the_best(rewards):
    advantages = entropic(rewards)
    assert np.isfinite(advantages).all()
    assert advantages[0] < 0 < advantages[-1]
