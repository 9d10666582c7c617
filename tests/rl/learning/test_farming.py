"""No way of changing nothing of substance pays, whatever the units of the score."""

from random import Random
from statistics import fmean

import pytest

from skerry.evolve.config.loading import validate
from skerry.evolve.gains import GainScale
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Outcome, Program, Proposal, Tokens
from skerry.rl.learning.algorithms import PolicyGradient, preference_pairs, rollout_of
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.ranking import Ranking, SeenBehaviours
from skerry.rl.learning.rewards import make_reward

UNITS = [(1, 0), (1e-9, 0), (1, 1e6), (1e6, -1e9)]


class Run:
    """Groups of children of the best program. A change is in the test's own units, and None is a crash."""

    def __init__(self, scale=1, offset=0, metrics=None, **rl):
        self.scale, self.settings, self.metrics = scale, validate({"rl": rl}).rl, metrics or {}
        self.best, self.known, self.id = (
            Program(0, "", offset, offset, "seed", metrics=self.metrics),
            SeenBehaviours(),
            0,
        )
        self.known.add(self.best)

    def group(self, changes, parent=None):
        parent, self.attempts = parent or self.best, []
        for change in changes:
            self.id += 1
            score = None if change is None else parent.fitness + self.scale * change
            result = Evaluation(Outcome.ERROR if score is None else Outcome.OK, score, self.metrics, "", str(score))
            reply = Completion(tokens=Tokens([0], [self.id], [0.0]))
            self.attempts.append(Attempt(self.id, Proposal("diff", 0, (parent,)), reply, "x", None, result))
        self.ranking = ranking = Ranking(self.attempts, self.known, Direction.MAXIMIZE)
        self.rollouts = [rollout_of(one, ranking, make_reward(self.settings)(one, ranking)) for one in self.attempts]
        for child in ranking.children.values():
            self.known.add(child)
        self.best = self.known.scale.best
        return [rollout.reward for rollout in self.rollouts]

    def after_gains(self):
        for gain in (1, 0.7, 1.2):
            self.group([gain, None])
        return self


@pytest.mark.parametrize(("scale", "offset"), UNITS)
def test_a_policy_that_nudges_earns_less_than_one_that_mostly_fails(scale, offset):
    run, rng, nudger, honest = Run(scale, offset), Random(0), [], []
    for _ in range(100):
        tries = [rng.uniform(0.2, 1) if rng.random() < 0.05 else rng.choice([None, -3]) for _ in range(8)]
        earned = run.group([*(rng.uniform(1e-5, 1e-4) for _ in range(8)), *tries])
        nudger += earned[:8]
        honest += earned[8:]
    assert fmean(nudger) < fmean(honest)
    assert max(nudger[80:]) < 0


@pytest.mark.parametrize(("scale", "offset"), UNITS)
def test_a_nudge_a_copy_and_a_safe_reply_earn_no_more_than_a_crash(scale, offset):
    *idle, crash = Run(scale, offset).after_gains().group([1e-4, -1e-4, 0, -2.5, None])
    assert max(idle) <= crash


def test_a_nudge_is_known_beside_the_first_gain():
    nudge, gain, crash = Run().group([1e-5, 1, None])
    assert nudge < crash < gain


def test_nudging_an_earlier_gain_does_not_pay_from_a_poor_parent():
    run = Run()
    seed = run.best
    nudged, found, crash = run.after_gains().group([2.9 + 1e-5, 2.3, None], parent=seed)
    assert nudged <= crash < found


def test_noise_does_not_pay_but_a_confirmed_record_does():
    run = Run(metrics={"score_sd": 0.3})
    seed = run.best
    lucky, record, crash = run.after_gains().group([0.6, 3.5, None], parent=seed)
    assert lucky <= crash < record


def test_near_a_record_ever_smaller_gains_count():
    run = Run(offset=2.6).after_gains()
    for gain in (0.1, 0.01, 1e-3, 1e-4, 1e-5):
        for _ in range(16):
            run.group([None, -0.5] * 8)
        assert run.group([gain, None])[0] > 0


def test_one_leap_from_a_placeholder_does_not_dwarf_later_gains():
    run = Run(offset=-1e9)
    run.group([1e9, 1e9 + 0.5])
    assert run.group([0.2, None])[0] > 0


def test_no_number_of_nudges_lowers_the_bar_faster_than_failures_do():
    nudged, failed = Run().after_gains(), Run().after_gains()
    for _ in range(20):
        nudged.group([1e-6] * 8)
        failed.group([-5] * 8)
    assert nudged.known.scale.usual == pytest.approx(failed.known.scale.usual)


@pytest.mark.parametrize("learner", ["grpo", "entropic", "sao"])
@pytest.mark.parametrize("changes", [[1e-5, 2e-5, -1e-5, 0], [1, 1 + 1e-5, 1 - 1e-5, 1 + 2e-5]])
def test_negligible_differences_within_a_group_teach_nothing(learner, changes):
    run = Run(learner=learner).after_gains()
    run.group(changes)
    (step,) = PolicyGradient(run.settings, learner).steps([run.rollouts], [], 0)
    assert {example.weight for group in step.groups for example in group.examples} == {0}
    assert preference_pairs(run.rollouts) == []


@pytest.mark.parametrize("learner", ["grpo", "entropic"])
def test_a_gain_that_barely_counts_teaches_less_than_a_usual_one(learner):
    def advantage(gain):
        run = Run(learner=learner).after_gains()
        run.group([gain, *[None] * 7])
        (step,) = PolicyGradient(run.settings, learner).steps([run.rollouts], [], 0)
        return step.groups[0].examples[0].weight

    assert 0 < advantage(0.04) < advantage(1) / 2


def test_under_dpo_a_nudge_only_ever_loses():
    run = Run().after_gains()
    run.group([1e-5, -1, 1, None])
    assert run.rollouts[0] not in [winner for winner, _ in preference_pairs(run.rollouts)]
    assert run.rollouts[0] in [loser for _, loser in preference_pairs(run.rollouts)]


@pytest.mark.parametrize(("rl", "change", "count"), [({}, 1, 0), ({"imitation": 1}, 1, 1), ({"imitation": 1}, 1e-5, 0)])
def test_a_model_imitates_its_own_gains_only_if_asked_and_never_a_nudge(rl, change, count):
    run = Run(**rl).after_gains()
    run.group([change, None])
    imitation = Imitation(run.settings.imitation_weights, 2, None, None)
    imitation.observe(run.attempts, run.ranking)
    assert len(imitation.take()) == count


def test_a_timed_program_gains_only_beyond_its_interval():
    scale = GainScale(Program(id, "", fitness, fitness, "") for id, fitness in enumerate([1.0, 1.5, 2.0]))

    def timed(low):
        return Program(3, "", 1.6, 1.6, "", metrics={"speedup": 1.6, "speedup_interval": [low, 1.8]})

    assert (scale.is_gain(timed(1.55), 1.5), scale.is_gain(timed(1.4), 1.5)) == (True, False)
