"""Losses and advantages, against values worked out by hand."""

import math

import pytest
import torch
from pytest import approx

from skerry.evolve.config.loading import validate
from skerry.evolve.types import Tokens
from skerry.rl.backends.local import losses
from skerry.rl.learning import advantages
from skerry.rl.learning.algorithms import PolicyGradient, Preferences, Rollout, preference_pairs
from skerry.rl.learning.batches import Example, Group


def logs(*probabilities):
    return torch.tensor(probabilities).log()


def learning(**settings):
    return validate({"rl": settings}).rl


def test_group_advantages():
    assert advantages.standardised([1, 2, 6]) == approx([-2 / 7**0.5, -1 / 7**0.5, 3 / 7**0.5], abs=1e-5)
    assert advantages.standardised([3, 3]) == advantages.entropic([3, 3]) == [0, 0]


@pytest.mark.parametrize(("advantage", "expected"), [(1, -(1.28 + 2 * 0.5) / 2), (-1, (2 + 2 * 0.8) / 2)])
def test_grpo_clips_the_ratio_and_caps_the_weight(advantage, expected):
    new, old = logs(0.4, 0.25), logs(0.2, 0.5)  # ratios 2 and 0.5
    weights = losses.importance_weights(old, logs(0.2, 0.1), cap=2)  # 1, and 5 capped at 2
    assert losses.grpo(new, old, weights, advantage, low=0.2, high=0.28).item() == approx(expected)
    assert losses.entropic(new, old, weights, advantage).item() == approx(-advantage * (2 + 2 * 0.5) / 2)


def test_forward_kl_dpo():
    # The ratios to the base model are 4 and 0.5, so the margin is 0.4 * (2 - 0.25).
    assert losses.forward_kl_dpo(logs(2, 2), logs(0.5), beta=0.4).item() == approx(math.log(1 + math.exp(-0.7)))
    assert losses.forward_kl_dpo(torch.tensor([-500.0]), logs(1), beta=0.4).isfinite()


def test_kl_estimate():
    assert losses.kl_estimate(logs(0.5, 0.3), logs(0.25, 0.3)).item() == approx((0.5 + math.log(2) - 1) / 2)


def test_entropic_beta_meets_its_target_and_favours_the_best():
    rewards = [1, 0, 0, 0]
    weight = math.exp(advantages.adaptive_beta(rewards))
    shares = [weight / (weight + 3), *[1 / (weight + 3)] * 3]
    assert sum(share * math.log(4 * share) for share in shares) == approx(math.log(2))
    assert advantages.entropic(rewards) == approx([weight - 1, *[3 / (weight + 2) - 1] * 3])


@pytest.mark.parametrize("rewards", [[1, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1e-9, 0, 0]])
def test_small_and_tied_groups_stay_bounded(rewards):
    assert 0 < max(advantages.entropic(rewards)) < 20


def rollout(token, fitness, version=0):
    return Rollout(Tokens([1], [token], [0.0]), fitness or 0, fitness, version)


def test_pairs_are_better_half_against_worse_and_failures_against_the_best():
    group = [rollout(*reply) for reply in ((1, 1.0), (2, 4.0), (2, None), (3, 3.0), (4, 2.0), (5, None))]
    pairs = [(winner.tokens.reply[0], loser.tokens.reply[0]) for winner, loser in preference_pairs(group)]
    assert pairs == [(2, 4), (3, 1), (2, 5)]


def test_dpo_keeps_old_pairs_only_while_their_winners_reach_the_percentile():
    algorithm = Preferences(learning())
    algorithm.steps([[rollout(1, 1.0), rollout(2, 0.0)], [rollout(3, 9.0), rollout(4, 0.0)]], [], 0)
    (step,) = algorithm.steps([[rollout(5, 6.0), rollout(6, 5.0)]], [], 1)
    assert [example.ids[0] for example in step.groups[0].examples] == [3, 4, 5, 6]


def test_stale_replies_are_not_trained_on():
    algorithm, group = PolicyGradient(learning(max_staleness=1), "grpo"), [rollout(1, 1.0, 3), rollout(2, 0.0, 3)]
    assert [len(algorithm.steps([group], [], version)) for version in (4, 5)] == [1, 0]


@pytest.mark.parametrize(("average", "scales"), [("replies", [1, 1, 1]), ("tokens", [0.5, 1.5, 1])])
def test_replies_or_tokens_weigh_equally(average, scales):
    group = [rollout(1, 1.0), Rollout(Tokens([1], [2, 2, 2], [0.0] * 3), 0, 0, 0)]
    imitated = [Group(prompt, [], [Example([3, 3], 4)]) for prompt in ([1], [9])]
    (step,) = PolicyGradient(learning(average=average), "grpo").steps([group], imitated, 0)
    own, other = step.groups
    expected = [weight * scale for weight, scale in zip([0.5**0.5, -(0.5**0.5), 4], scales, strict=True)]
    assert [example.weight for example in (*own.examples, *own.imitated)] == approx(expected, abs=1e-5)
    assert (list(other.prompt), other.imitated) == ([9], [Example([3, 3], 4)])


def test_gains_are_imitated_even_when_no_reply_earned_more_than_another():
    gain = Group([9], [], [Example([3, 3])])
    (step,) = PolicyGradient(learning(kl=0), "grpo").steps([[rollout(1, None), rollout(2, None)]], [gain], 0)
    assert [group.replies for group in step.groups] == [[[3, 3]]]


def test_without_the_policy_gradient_only_gains_are_trained_on():
    group, gain = [rollout(1, 1.0), rollout(2, 0.0)], Group([9], [], [Example([3, 3])])
    algorithm = PolicyGradient(learning(policy_gradient=0), "grpo")
    assert algorithm.steps([group], [], 0) == []
    assert [one.replies for one in algorithm.steps([group], [gain], 0)[0].groups] == [[[3, 3]]]
