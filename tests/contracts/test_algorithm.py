"""What every training `Algorithm` does."""

import pytest

from skerry.evolve.config.loading import validate
from skerry.evolve.types import Tokens
from skerry.rl.learning.algorithms import PolicyGradient, Preferences, Rollout

GOOD, BAD = [7, 7], [8]


@pytest.fixture(params=["grpo", "entropic", "sao", "dpo"])
def algorithm(request):
    settings = validate({"rl": {"learner": request.param, "kl": 0}}).rl
    return Preferences(settings) if request.param == "dpo" else PolicyGradient(settings, request.param)


def group(*rewards):
    """Rollouts with the advantages that a running mean would give them."""
    mean = sum(rewards) / len(rewards)
    return [
        Rollout(Tokens([1, 2], reply, [-1.0] * len(reply)), reward, reward, 0, reward - mean, (id,))
        for id, (reply, reward) in enumerate(zip([BAD, GOOD], rewards, strict=True), 1)
    ]


def test_its_steps_favour_the_better_reply(algorithm):
    steps = algorithm.steps([group(0.0, 1.0)], [], 0)
    assert steps
    for step in steps:
        ((first, second),) = (sorted(one.examples, key=lambda example: -example.weight) for one in step.groups)
        assert (list(first.ids), list(second.ids)) == (GOOD, BAD)


def test_equal_replies_teach_nothing(algorithm):
    assert algorithm.steps([group(0.5, 0.5)], [], 0) == []


@pytest.mark.parametrize("forget", [lambda one: one.withdraw({1, 2}), lambda one: one.begin_epoch()])
def test_nothing_is_kept_of_withdrawn_attempts_or_of_an_earlier_epoch(algorithm, forget):
    assert algorithm.steps([group(0.0, 1.0)], [], 0)
    forget(algorithm)
    assert algorithm.steps([group(0.5, 0.5)], [], 1) == []
