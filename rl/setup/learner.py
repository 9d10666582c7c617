"""Putting a learner together from the settings and from what the run has stored."""

from itertools import groupby

from skerry.evolve.models.ensemble import Context
from skerry.evolve.store import history
from skerry.rl.learning.algorithms import MAX_PAIRS, Algorithm, PolicyGradient, Preferences, rollout_of
from skerry.rl.learning.baseline import RunningMean
from skerry.rl.learning.collapse import CollapseDetector
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.learner import LoraLearner
from skerry.rl.learning.ranking import Ranking, SeenBehaviours
from skerry.rl.learning.rewards import make_reward
from skerry.rl.learning.schedule import describe_few_updates, groups_per_update
from skerry.rl.learning.trainer import Trainable, Trainer
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints

_GAINS_FOR_A_GROUP = 2  # Each gain has a prompt of its own, so it costs about as much to train on as a whole group.


def make_learner(
    context: Context,
    name: str,
    template: ChatTemplate,
    policy: Trainable,
    trainer: Trainer,
    checkpoints: Checkpoints,
    *,
    on_gpu: bool,
) -> LoraLearner:
    """The learner of the model with this name."""
    settings, store = context.settings.rl, context.store
    algorithm: Algorithm = (
        _preferences(context, name) if settings.learner == "dpo" else PolicyGradient(settings, settings.learner)
    )
    groups = groups_per_update(context.settings, on_gpu=on_gpu)
    if notice := describe_few_updates(context.settings, on_gpu=on_gpu):
        context.say(notice)
    to_demonstration = context.demonstrator(context.settings)
    return LoraLearner(
        model=name,
        direction=store.direction,
        reward=make_reward(settings),
        algorithm=algorithm,
        imitation=Imitation(settings.imitation_weights, _GAINS_FOR_A_GROUP * groups, to_demonstration, template),
        policy=policy,
        trainer=trainer,
        checkpoints=checkpoints,
        detector=CollapseDetector(store.updates()),
        groups_per_update=groups,
        keep=settings.keep_adapters,
        wait=context.wait,
        baseline=RunningMean(store, settings.baseline_rewards) if settings.uses_running_mean else None,
        masks_truncated=settings.mask_truncated,
    )


def _preferences(context: Context, name: str) -> Preferences:
    """Pairs gather over the whole run, so a resumed one builds them again from its stored replies."""
    algorithm = Preferences(context.settings.rl)
    stored = history.latest_rollouts(context.store, name, 4 * MAX_PAIRS)
    known, programs = SeenBehaviours(), context.store.programs()
    program = next(programs, None)
    for _, attempts in groupby(stored, key=lambda attempt: attempt.proposal.number):
        group = list(attempts)
        while program and program.id < group[0].id:
            known.add(program)
            program = next(programs, None)
        ranking = Ranking(group, known, context.store.direction)
        algorithm.remember([rollout_of(attempt, ranking, 0.0) for attempt in group])
    return algorithm
