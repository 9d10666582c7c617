"""What each attempt earns. Gains are judged by the run's own, so the scores' scale, sign and offset do not matter."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

from skerry.evolve.config.plugins import load_plugin, name_of
from skerry.evolve.config.rl_settings import RLSettings
from skerry.evolve.errors import SkerryError
from skerry.evolve.types import Attempt, Outcome
from skerry.rl.learning.ranking import Ranking

_LADDER = {Outcome.NO_EDIT: -0.4, Outcome.TRUNCATED: -0.4, Outcome.DUPLICATE: -0.3, Outcome.INVALID: -0.1}
_LADDER_CRASH = -0.2

Reward = Callable[[Attempt, Ranking], float]


def make_reward(settings: RLSettings) -> Reward:
    """The reward that `rl.reward` names."""
    if settings.reward == "progress":
        return partial(progress, settings=settings)
    if settings.reward == "ladder":
        return partial(ladder, settings=settings)
    return partial(_custom, function=load_plugin(settings.reward), name=name_of(settings.reward))


def progress(attempt: Attempt, ranking: Ranking, *, settings: RLSettings) -> float:
    """A real gain earns up to 1 by its size. A try that fails earns 0, and one that changes nothing earns less."""
    child = ranking.child_of(attempt)
    # A model that is charged for copies alone learns to ramble until it is cut off.
    if ranking.is_repeat(attempt) or attempt.outcome in (Outcome.NO_EDIT, Outcome.TRUNCATED):
        return -settings.repeat_penalty
    if child is None:
        return 0.0
    earned = settings.novelty * max(0.0, 2 * ranking.rank(child) - 1)
    # Of the replies that make the same find, all but one repeat it.
    own = math.pow(ranking.finders(child), -settings.sharing)
    if size := ranking.gain(child):
        return own * (earned + math.pow(size, settings.gain_power))
    return own * earned - (1 - own) * settings.repeat_penalty


def ladder(attempt: Attempt, ranking: Ranking, *, settings: RLSettings) -> float:
    """ThetaEvolve's: a penalty for each way to fail, and else the score's height in its range, or its rank."""
    assert attempt.outcome
    if (child := ranking.children.get(attempt.id)) is None:
        return _LADDER.get(attempt.outcome, _LADDER_CRASH)
    height = ranking.rank(child)
    if settings.score_range:
        low, high = sorted(map(ranking.direction.fitness, settings.score_range))
        height = min(1.0, max(0.0, (child.fitness - low) / (high - low)))
    return float(settings.shaping_scale * height**settings.shaping_power)


def _custom(attempt: Attempt, ranking: Ranking, *, function: Callable[..., object], name: str) -> float:
    child, parent = ranking.children.get(attempt.id), next(iter(attempt.parents), None)
    value = function(str(attempt.outcome), child, parent, bool(child and ranking.known.is_new(child)))
    if not isinstance(value, Real) or not math.isfinite(value):
        raise SkerryError(f"The reward `{name}` returned {value!r:.80}, and a reward must be a finite number.")
    return float(value)
