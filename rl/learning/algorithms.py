"""Which optimiser steps an update takes, given the groups that finished since the last one."""

import math
from collections import deque
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import cycle
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple, Protocol

import numpy as np

from skerry.evolve.config.rl_settings import RLSettings
from skerry.evolve.types import Attempt, Tokens
from skerry.rl.learning import advantages
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.learning.ranking import Ranking

_PROGRESS_SPREAD = 0.2
_PAIRS_PER_STEP = 32
MAX_PAIRS = 4096


class Rollout(NamedTuple):
    """One reply of the model that learns, with what it earned and the version that drew it."""

    tokens: Tokens
    reward: float
    fitness: float | None
    version: int
    advantage: float | None = None  # set where a running mean takes the place of the group
    attempts: tuple[int, ...] = ()  # the ids of its attempt and of that one's parents


def rollout_of(attempt: Attempt, ranking: Ranking, reward: float) -> Rollout:
    """The part of an attempt that training needs."""
    completion = attempt.completion
    assert completion.tokens
    ids = (attempt.id, *(parent.id for parent in attempt.parents))
    return Rollout(completion.tokens, reward, ranking.level(attempt), completion.policy_version, None, ids)


class Algorithm(Protocol):
    """A training objective."""

    restarts: bool  # whether each update begins again from version 0

    def steps(self, groups: Sequence[Sequence[Rollout]], imitated: Sequence[Group], version: int) -> list[Step]:
        """The steps that make the next version from this one. There are none if there is nothing to learn."""

    def begin_epoch(self) -> None:
        """Drop whatever was kept because of its fitness, since a new epoch begins."""

    def withdraw(self, ids: Set[int]) -> None:
        """Drop whatever was kept of these attempts, or of the replies about them."""


class PolicyGradient:
    """GRPO, SAO or the entropic objective, with imitation in the same step."""

    restarts = False

    def __init__(self, settings: RLSettings, objective: Literal["grpo", "entropic", "sao"]) -> None:
        self._settings, self._objective = settings, objective
        # Only the default reward has a known range, in which a small difference is known to matter little.
        spread = _PROGRESS_SPREAD if settings.reward == "progress" else 0.0
        compare = advantages.entropic if objective == "entropic" else advantages.standardised
        self._advantages = partial(compare, least_spread=spread)

    def steps(self, groups: Sequence[Sequence[Rollout]], imitated: Sequence[Group], version: int) -> list[Step]:
        batch: list[Group] = []
        if self._settings.policy_gradient:
            for group in groups:
                fresh = [rollout for rollout in group if version - rollout.version <= self._settings.max_staleness]
                given = [rollout.advantage for rollout in fresh if rollout.advantage is not None]
                weights = given or self._advantages([rollout.reward for rollout in fresh])
                # A group of equal rewards teaches nothing, unless a term of the loss is about the policy itself.
                if any(weights) or (fresh and (self._settings.entropy or self._settings.kl)):
                    examples = [
                        Example(tokens.reply, weight * self._settings.policy_gradient, tokens.logprobs)
                        for (tokens, *_), weight in zip(fresh, weights, strict=True)
                    ]
                    batch.append(Group(fresh[0].tokens.prompt, examples))
        batch = [self._averaged(group) for group in _sharing_prompts([*batch, *imitated])]
        return [Step(self._objective, batch)] * self._settings.epochs if batch else []

    def begin_epoch(self) -> None:
        """It keeps nothing between updates."""

    def withdraw(self, ids: Set[int]) -> None:
        """It keeps nothing between updates."""

    def _averaged(self, group: Group) -> Group:
        """A loss is a mean over its reply's tokens. Weighting it by length makes that a mean over the group's."""
        if self._settings.average == "replies":
            return group
        usual = fmean(map(len, group.replies))

        def by_length(examples: Sequence[Example]) -> list[Example]:
            return [replace(example, weight=example.weight * len(example.ids) / usual) for example in examples]

        return Group(group.prompt, by_length(group.examples), by_length(group.imitated))


def _sharing_prompts(groups: Sequence[Group]) -> list[Group]:
    """One group for each prompt, so that it is computed once."""
    merged: dict[tuple[int, ...], Group] = {}
    for group in groups:
        same = merged.get(prompt := tuple(group.prompt), Group(prompt, []))
        merged[prompt] = Group(prompt, [*same.examples, *group.examples], [*same.imitated, *group.imitated])
    return list(merged.values())


class Preferences:
    """EvoTune's DPO: pairs gather over the whole run, and each update trains a fresh LoRA on the good ones."""

    restarts = True

    def __init__(self, settings: RLSettings) -> None:
        self._settings = settings
        self._pairs: deque[tuple[Rollout, Rollout]] = deque(maxlen=MAX_PAIRS)

    def remember(self, group: Sequence[Rollout]) -> None:
        """Keep a group's pairs, in place of the oldest if there is no room."""
        self._pairs.extend(preference_pairs(group))

    def begin_epoch(self) -> None:
        self._pairs.clear()

    def withdraw(self, ids: Set[int]) -> None:
        kept = (pair for pair in self._pairs if all(ids.isdisjoint(rollout.attempts) for rollout in pair))
        self._pairs = deque(kept, MAX_PAIRS)

    def steps(self, groups: Sequence[Sequence[Rollout]], imitated: Sequence[Group], version: int) -> list[Step]:
        for group in groups:
            self.remember(group)
        recent = [rollout.fitness for group in groups for rollout in group if rollout.fitness is not None]
        if not recent:
            return []
        bar = np.percentile(recent, self._settings.dpo_percentile)
        by_prompt: dict[tuple[int, ...], list[Example]] = {}
        for winner, loser in self._pairs:
            if winner.fitness is not None and winner.fitness >= bar:
                examples = by_prompt.setdefault(tuple(winner.tokens.prompt), [])
                examples += [Example(winner.tokens.reply), Example(loser.tokens.reply)]
        kept = [Group(prompt, examples) for prompt, examples in by_prompt.items()]
        batches = shuffled_batches(kept, 2 * _PAIRS_PER_STEP, self._settings.epochs, Random(version))
        return [Step("dpo", batch, cosine(index, len(batches))) for index, batch in enumerate(batches)]


def preference_pairs(group: Sequence[Rollout]) -> list[tuple[Rollout, Rollout]]:
    """The better half of the scores against the worse half, and every failure against a valid reply."""
    distinct = {tuple(rollout.tokens.reply): rollout for rollout in reversed(group)}.values()
    valid = sorted((one for one in distinct if one.fitness is not None), key=lambda one: -(one.fitness or 0))
    scores = list(dict.fromkeys(rollout.fitness for rollout in valid))
    better = [rollout for rollout in valid if rollout.fitness in scores[: len(scores) // 2]]
    failed = [rollout for rollout in distinct if rollout.fitness is None]
    return [*zip(better, valid[len(better) :], strict=False), *zip(cycle(valid), failed, strict=False)]


def shuffled_batches(groups: Sequence[Group], examples: int, epochs: int, rng: Random) -> list[list[Group]]:
    """Whole groups, gathered until a batch has that many examples."""
    batches: list[list[Group]] = []
    for _ in range(epochs):
        size = examples
        for group in rng.sample(groups, len(groups)):
            if size >= examples:
                batches.append([])
                size = 0
            batches[-1].append(group)
            size += len(group.examples)
    return batches


def cosine(index: int, total: int) -> float:
    """The share of the learning rate for a step, which falls from 1 toward 0."""
    return (1 + math.cos(math.pi * index / total)) / 2
