"""The learner: rewards finished groups, trains on them, and publishes each adapter as a new version."""

import math
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from skerry.evolve.types import Attempt, Direction, Outcome, Program, Update
from skerry.rl.models.checkpoints import Checkpoints
from skerry.rl.rehearsal import Judged, Rehearsal
from skerry.rl.training.algorithms import Algorithm, Finished, rollout_of
from skerry.rl.training.collapse import CollapseDetector
from skerry.rl.training.rewards import Known, Reward, par_of

# Applies a method call to the Trainer, wherever that lives: on the model's thread, or in other processes.
CallTrainer = Callable[[methodcaller], Awaitable[Any]]


class Trainable(Protocol):
    def versions_in_use(self) -> Collection[int]:
        """Those whose folders a request in flight may still need."""

    def updating_to(self, version: int, folder: Path) -> AbstractAsyncContextManager[None]:
        """Make room for training. When the block ends, sample from the adapter that it wrote."""


@dataclass
class _Round:
    """What has finished since the last update."""

    groups: list[Finished] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    new: int = 0


@dataclass(kw_only=True)
class LoraLearner:
    model: str
    direction: Direction
    reward: Reward
    algorithm: Algorithm
    rehearsal: Rehearsal
    policy: Trainable
    trainer: CallTrainer
    checkpoints: Checkpoints
    detector: CollapseDetector
    groups_per_update: int
    keep: int

    def __post_init__(self) -> None:
        self._known, self._round = Known(), _Round()

    def recall(self, program: Program) -> None:
        self._known.add(program)

    def observe(self, group: Sequence[Attempt]) -> None:
        judged, par = [], par_of(group, self.direction)
        for attempt in group:
            child, completion = attempt.program(self.direction), attempt.completion
            assert attempt.evaluation
            ours = attempt.proposal.model == self.model
            if ours and completion.tokens and attempt.evaluation.outcome is not Outcome.EVALUATOR_ERROR:
                reward, new = self.reward(attempt, child, self._known, par), bool(child and self._known.is_new(child))
                judged.append(Judged(attempt, reward, new))
                self._round.rewards.append(reward)
                self._round.new += new
            if child:
                self._known.add(child)
        if judged:
            rollouts = [rollout_of(one.attempt, self.direction, one.reward) for one in judged]
            self._round.groups.append(Finished(rollouts, self.rehearsal.join(judged)))

    @property
    def ready(self) -> bool:
        return len(self._round.groups) >= self.groups_per_update

    async def update(self) -> Update | None:
        began, finished, self._round = time.monotonic(), self._round, _Round()
        count = len(finished.rewards)
        stats = {"samples": count, "reward": fmean(finished.rewards), "new_share": finished.new / count}
        steps = self.algorithm.steps(finished.groups, self.checkpoints.newest)
        if not steps and not (self.checkpoints.newest and self.detector.collapse(stats)):
            # A collapsed policy gives nothing to learn from, so these replies still count toward its detector.
            self._round.rewards += finished.rewards
            self._round.new += finished.new
            return None

        version = self.checkpoints.newest + 1
        recent = range(version - self.keep, version)
        self.checkpoints.prune({*recent, *self.detector.needed_versions, *self.policy.versions_in_use()})
        folder, good = self.checkpoints.folder(version), self.detector.last_good
        async with self.policy.updating_to(version, folder):
            if self.algorithm.restarts:
                await self.trainer(methodcaller("restore", self.checkpoints.stored(0)))
            stats |= await self.trainer(methodcaller("train", steps))
            if reason := self.detector.collapse(stats):
                await self.trainer(methodcaller("restore", self.checkpoints.stored(good)))
            await self.trainer(methodcaller("save", folder))
        self.checkpoints.newest = version

        stats = {name: value for name, value in stats.items() if math.isfinite(value)}
        stats["seconds"] = time.monotonic() - began
        note = f"Rolled the adapter back to version {good}, because {reason}." if reason else ""
        update = Update(version, stats, good if reason else None, note)
        self.detector.note(update)
        return update
