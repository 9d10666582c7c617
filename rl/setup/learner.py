"""Putting a learner together from the settings and from what the run has stored."""

from itertools import groupby

from skerry.evolve.config import defaults
from skerry.evolve.models.ensemble import Context
from skerry.evolve.store import history
from skerry.rl.learning.algorithms import MAX_PAIRS, Algorithm, PolicyGradient, Preferences, rollout_of
from skerry.rl.learning.baseline import RunningMean
from skerry.rl.learning.collapse import CollapseDetector
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.learner import CallTrainer, LoraLearner, Trainable
from skerry.rl.learning.rewards import make_reward
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints

_GAINS_FOR_A_GROUP = 2  # Each gain has a prompt of its own, so it costs about as much to train on as a whole group.


def make_learner(
    context: Context,
    name: str,
    template: ChatTemplate,
    policy: Trainable,
    trainer: CallTrainer,
    checkpoints: Checkpoints,
    *,
    on_gpu: bool,
) -> LoraLearner:
    """The learner of the model with this name."""
    settings, store = context.settings.rl, context.store
    algorithm: Algorithm
    if settings.learner == "dpo":
        algorithm, imitation, groups = _preferences(context, name), 0.0, defaults.DPO_GROUPS_PER_UPDATE
    else:
        algorithm, imitation = PolicyGradient(settings, settings.learner), settings.imitation
        groups = defaults.GPU_GROUPS_PER_UPDATE if on_gpu else defaults.CPU_GROUPS_PER_UPDATE
    groups = settings.groups_per_update or groups
    return LoraLearner(
        model=name,
        direction=store.direction,
        reward=make_reward(settings),
        algorithm=algorithm,
        imitation=Imitation(imitation, _GAINS_FOR_A_GROUP * groups, context.retelling(context.settings), template),
        policy=policy,
        trainer=trainer,
        checkpoints=checkpoints,
        detector=CollapseDetector(store.updates()),
        groups_per_update=groups,
        keep=settings.keep_adapters,
        wait=context.wait,
        baseline=RunningMean(store, settings.baseline_rewards) if settings.uses_running_mean else None,
    )


def _preferences(context: Context, name: str) -> Preferences:
    """Pairs gather over the whole run, so a resumed one builds them again from its stored replies."""
    algorithm = Preferences(context.settings.rl)
    stored = history.latest_rollouts(context.store, name, 4 * MAX_PAIRS)
    for _, group in groupby(stored, key=lambda attempt: attempt.proposal.number):
        algorithm.remember([rollout_of(attempt, context.store.direction, 0.0) for attempt in group])
    return algorithm
