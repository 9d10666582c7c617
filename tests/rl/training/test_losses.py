"""Losses, advantages and rewards, against values worked out by hand."""

import math

import pytest
import torch
from pytest import approx

from skerry.evolve.config.loading import validate
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Outcome, Prompt, Proposal, Tokens, Update
from skerry.rl.training import advantages, losses
from skerry.rl.training.algorithms import Finished, PolicyGradient, Preferences, Rollout, preference_pairs
from skerry.rl.training.batches import Example, Group
from skerry.rl.training.collapse import CollapseDetector
from skerry.rl.training.rewards import Known, make_reward, par_of
from support.tools import program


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
    algorithm.steps([Finished([rollout(1, 1.0), rollout(2, 0.0)]), Finished([rollout(3, 9.0), rollout(4, 0.0)])], 0)
    (step,) = algorithm.steps([Finished([rollout(5, 6.0), rollout(6, 5.0)])], 1)
    assert [example.ids[0] for example in step.groups[0].examples] == [3, 4, 5, 6]


def test_stale_replies_are_not_trained_on():
    algorithm, group = PolicyGradient(learning(max_staleness=1), "grpo"), [rollout(1, 1.0, 3), rollout(2, 0.0, 3)]
    assert [len(algorithm.steps([Finished(group)], version)) for version in (4, 5)] == [1, 0]


@pytest.mark.parametrize(("average", "scales"), [("replies", [1, 1, 1]), ("tokens", [0.5, 1.5, 1])])
def test_replies_or_tokens_weigh_equally(average, scales):
    group = [rollout(1, 1.0), Rollout(Tokens([1], [2, 2, 2], [0.0] * 3), 0, 0, 0)]
    rehearsals = [Group(prompt, [], [Example([3, 3], 4)]) for prompt in ([1], [9])]
    (step,) = PolicyGradient(learning(average=average), "grpo").steps([Finished(group, rehearsals)], 0)
    own, other = step.groups
    expected = [weight * scale for weight, scale in zip([0.5**0.5, -(0.5**0.5), 4], scales, strict=True)]
    assert [example.weight for example in (*own.examples, *own.rehearsed)] == approx(expected, abs=1e-5)
    assert (list(other.prompt), other.rehearsed) == ([9], [Example([3, 3], 4)])


def rewarded(reward, outcome, score=None, *, source="x = 1\n", direction=Direction.MAXIMIZE, seen=1, par=None):
    known = Known()
    for id in [*range(5)] * seen:
        known.add(program(id, float(id)))
    proposal = Proposal(1, 0, "diff", (program(2, 2.0),), Prompt("", ""), 0)
    attempt = Attempt(
        9, proposal, Completion(source), source, "f", Evaluation(Outcome(outcome), score, signature=str(score))
    )
    return reward(attempt, attempt.program(direction), known, par)


def test_the_default_reward_pays_for_new_and_better_behaviour_only():
    reward = make_reward(learning(), Direction.MAXIMIZE)
    record, better, worse, tweak = (rewarded(reward, "ok", score) for score in (5.0, 2.5, 0.5, 1.9999))
    assert record > better > worse > tweak > 0
    assert rewarded(reward, "ok", 1.5, source="x = np.random.rand()\n") == 0
    repeats = [rewarded(reward, "ok", 2.0, source=f"y = {number}\n") for number in range(4)]
    assert repeats[0] == approx(rewarded(reward, "error"))
    assert 0 > repeats[0] > repeats[-1] > rewarded(reward, "duplicate")


def test_an_edit_with_an_effect_earns_a_little_though_its_behaviour_is_known():
    reward = make_reward(learning(), Direction.MAXIMIZE)
    earned = [rewarded(reward, "ok", 4.0, source=f"y = {number}\n") for number in range(4)]
    assert (earned[0], earned[3]) == approx((0.25, 0.125))
    assert rewarded(reward, "ok", 4.0, source="y = np.random.rand()\n") < 0


def test_a_ruinous_edit_earns_for_novelty_only_where_new_behaviour_is_rare():
    common, rare = (rewarded(make_reward(learning(), Direction.MAXIMIZE), "ok", -1e9, seen=seen) for seen in (1, 1000))
    assert (common, rare) == approx((0, 0.5), abs=0.01)


def test_a_known_behaviour_earns_less_the_more_programs_have_had_it():
    assert rewarded(make_reward(learning(), Direction.MAXIMIZE), "ok", 4.0, seen=10) == approx(0.025)


@pytest.mark.parametrize(
    ("fitnesses", "spread"),
    [([0, 1, 2, 3, 4], 2), ([0, -30, -30.5, -31, 1], 4), ([0, -1, -2, -3, -4], 2)],
    ids=["steady progress", "mostly ruins", "no progress yet"],
)
def test_ruined_programs_do_not_stretch_the_scale_of_a_gain(fitnesses, spread):
    known = Known()
    for id, fitness in enumerate(fitnesses):
        known.add(program(id, fitness))
    assert known.spread() == spread


def test_a_term_that_stands_out_after_a_shortened_sum_is_paid_though_the_parent_is_better():
    plain, level, ahead = (
        rewarded(make_reward(learning(), Direction.MAXIMIZE), "ok", 1.5, par=par) for par in (None, 1.5, 0.5)
    )
    assert level == plain
    assert ahead == approx(plain + 1.5)  # a lead of half the spread earns half of 3


@pytest.mark.parametrize(
    ("kept", "siblings", "par"),
    [("x -", 8, 6), ("x - t +", 8, None), ("x *", 8, None), ("", 8, None), ("x -", 7, None)],
)
def test_par_is_the_upper_quartile_of_a_group_whose_sum_lost_a_term(kept, siblings, par):
    parent = program(1, 9.0, source="def f(x, t):\n    return x - t\n")
    prompt = Prompt("", "", f"```python\ndef f(x, t):\n    return {kept}".rstrip())
    proposal = Proposal(1, 0, "continue", (parent,), prompt, 0)
    evaluations = [Evaluation(Outcome.ERROR), *(Evaluation(Outcome.OK, n, signature=str(n)) for n in range(siblings))]
    group = [Attempt(2, proposal, Completion(""), "y = 1", "f", evaluation) for evaluation in evaluations]
    assert par_of(group, Direction.MAXIMIZE) == par
    assert par_of([], Direction.MAXIMIZE) is None


def test_the_ladder_and_its_shaping():
    raw = make_reward(learning(reward="ladder"), Direction.MAXIMIZE)
    outcomes = ("no_edit", "duplicate", "timeout", "invalid")
    assert [rewarded(raw, outcome) for outcome in outcomes] == [-0.4, -0.3, -0.2, -0.1]
    assert [rewarded(raw, "ok", score) for score in (2.5, 99.0)] == [2.5, 10]
    shaped = make_reward(learning(reward="ladder", score_range=(1, 3), shaping_power=2), Direction.MINIMIZE)
    assert [rewarded(shaped, "ok", score, direction=Direction.MINIMIZE) for score in (0.5, 2.0, 4.0)] == [3, 0.75, 0]


def test_a_reward_of_ones_own(tmp_path):
    (tmp_path / "own.py").write_text(
        "def gain(outcome, child, parent, new):\n    return new * (child.score - parent.score)"
    )
    assert rewarded(make_reward(learning(reward=f"{tmp_path}/own.py:gain"), Direction.MAXIMIZE), "ok", 7.0) == 5


@pytest.mark.parametrize(
    ("sign", "reason"),
    [
        ({"new_share": 0.0}, "new behaviour"),
        ({"entropy": 0.001}, "variety"),
        ({"kl": 30}, "drifted"),
        ({"mismatch": 3}, "disagree"),
    ],
)
def test_collapse_is_seen_and_the_last_good_version_is_known(sign, reason):
    well = {"samples": 128, "new_share": 0.4, "entropy": 1.0, "kl": 0.1, "mismatch": 0.0}
    health = CollapseDetector(Update(version, well) for version in range(1, 7))
    assert health.collapse(well) is None
    health.note(Update(7, well | sign))
    assert reason in health.collapse(well | sign)
    assert 0 < health.last_good < 7


@pytest.mark.parametrize("best_share", [0.0, 0.15])
def test_a_hard_problem_is_not_a_collapse(best_share):
    barren = {"samples": 128, "new_share": 0.0, "entropy": 1.0}
    updates = [Update(1, barren | {"new_share": best_share}), *(Update(version, barren) for version in range(2, 7))]
    assert CollapseDetector(updates).collapse(barren) is None
