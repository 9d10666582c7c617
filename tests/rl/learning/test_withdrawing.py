"""A rejected attempt leaves the learner's examples."""

import asyncio
from unittest.mock import Mock

from skerry.evolve.config.loading import validate
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Outcome, Proposal, Tokens
from skerry.rl.learning.algorithms import Preferences, rollout_of
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.learner import LoraLearner
from skerry.rl.learning.ranking import Ranking, SeenBehaviours
from skerry.rl.learning.rewards import make_reward
from support.tools import program

SETTINGS = validate({}).rl


def group(parent, scores):
    """Each reply is one token, which is its attempt's id."""
    proposal = Proposal("diff", 0, (program(parent, 0),), model="model")
    return [
        Attempt(id, proposal, Completion(tokens=Tokens([0], [id], [-1.0])), "x", "x", result)
        for id, score in scores.items()
        if (result := Evaluation(Outcome.OK, score, signature=str(score)))
    ]


def test_waiting_groups_and_imitation_lose_it_and_it_no_longer_sets_the_scale():
    algorithm = Mock(**{"steps.return_value": []})
    parts = dict.fromkeys(["policy", "trainer", "detector", "wait"]) | {"checkpoints": Mock(newest=0)}
    learner = LoraLearner(
        model="model",
        direction=Direction.MAXIMIZE,
        reward=make_reward(SETTINGS),
        algorithm=algorithm,
        imitation=Imitation((1, 1), 8, None, None),
        groups_per_update=1,
        keep=1,
        **parts,
    )
    learner.observe(group(0, {1: 5, 2: 1000}))
    learner.observe(group(2, {3: 6}))
    learner.withdraw({2})
    learner.observe(group(2, {4: 7}))
    learner.observe(group(1, {5: 8}))
    asyncio.run(learner.update())
    groups, imitated, _ = algorithm.steps.call_args.args
    assert [[rollout.tokens.reply for rollout in one] for one in groups] == [[[1]], [[5]]]
    assert [one.replies for one in imitated] == [[[5]]]
    assert groups[1][0].reward == 1  # It is the largest gain that is left.


def test_the_pairs_of_dpo_lose_it():
    def rollouts(scores):
        ranking = Ranking(attempts := group(0, scores), SeenBehaviours(), Direction.MAXIMIZE)
        return [rollout_of(attempt, ranking, 0) for attempt in attempts]

    algorithm = Preferences(SETTINGS.model_copy(update={"dpo_percentile": 0, "epochs": 1}))
    algorithm.remember(rollouts({1: 5, 2: 1000}))
    algorithm.withdraw({2})
    (step,) = algorithm.steps([rollouts({3: 1, 4: 2})], [], 0)
    assert [one.replies for one in step.groups] == [[[4], [3]]]
