"""Putting a learner together from the settings and from what the run has stored."""

from itertools import groupby

from skerry.rl.assembly import Context
from skerry.rl.frontier import Frontier, functions_named
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import Checkpoints
from skerry.rl.rehearsal import Rehearsal
from skerry.rl.repertoire import Repertoire
from skerry.rl.training.algorithms import MAX_PAIRS, Algorithm, PolicyGradient, Preferences, rollout_of
from skerry.rl.training.collapse import CollapseDetector
from skerry.rl.training.learner import CallTrainer, LoraLearner, Trainable
from skerry.rl.training.rewards import make_reward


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
    settings, store = context.settings.rl, context.store
    algorithm: Algorithm
    if settings.learner == "dpo":
        algorithm, rehearsal, groups = _preferences(context, name), 0.0, 16
    else:
        algorithm, rehearsal = PolicyGradient(settings, settings.learner), settings.rehearsal
        groups = 8 if on_gpu else 1
    repertoire = Repertoire(store.meta("good_replies") or {}, lambda memory: store.set_meta(good_replies=memory))
    seed = store.program(0)
    assert seed
    frontier = Frontier(functions_named(store.meta("problem")["description"], seed.source))
    return LoraLearner(
        model=name,
        direction=store.direction,
        reward=make_reward(settings, store.direction),
        algorithm=algorithm,
        rehearsal=Rehearsal(rehearsal, repertoire, frontier, template.tokens_of),
        policy=policy,
        trainer=trainer,
        checkpoints=checkpoints,
        detector=CollapseDetector(store.updates()),
        groups_per_update=settings.groups_per_update or groups,
        keep=settings.keep_adapters,
    )


def _preferences(context: Context, name: str) -> Preferences:
    """Pairs gather over the whole run, so a resumed one builds them again from its stored replies."""
    algorithm = Preferences(context.settings.rl)
    stored = context.store.attempts(
        f"reply_ids IS NOT NULL AND outcome != 'evaluator_error' AND id > {context.store.samples() - 4 * MAX_PAIRS}"
    )
    for proposal, group in groupby(stored, key=lambda attempt: attempt.proposal):
        if proposal.model == name:
            algorithm.remember([rollout_of(attempt, context.store.direction, 0.0) for attempt in group])
    return algorithm
