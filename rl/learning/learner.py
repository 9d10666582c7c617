"""The learner: rewards finished groups, trains on them, and publishes each adapter as a new version."""

import math
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass

from skerry.evolve.system.waiting import Wait, showing
from skerry.evolve.types import Attempt, Completion, Direction, Program, Update
from skerry.rl.learning.algorithms import Algorithm, Rollout, rollout_of
from skerry.rl.learning.baseline import RunningMean
from skerry.rl.learning.batches import Step, describe_skipped
from skerry.rl.learning.collapse import CollapseDetector
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.ranking import Ranking, SeenBehaviours
from skerry.rl.learning.rewards import Reward
from skerry.rl.learning.trainer import Stats, Trainable, Trainer
from skerry.rl.models.checkpoints import Checkpoints


@dataclass
class _Totals:
    """Sums over the model's replies since the last update."""

    samples: int = 0
    reward: float = 0
    new: int = 0
    negligible: int = 0
    tokens: int = 0
    surprise: float = 0

    def add(self, rollout: Rollout, *, new: bool, negligible: bool = False) -> None:
        self.samples += 1
        self.reward += rollout.reward
        self.new += new
        self.negligible += negligible
        self.tokens += len(rollout.tokens.logprobs)
        self.surprise -= sum(rollout.tokens.logprobs)

    def means(self) -> Stats:
        """The sampled tokens' surprise stands in for the entropy until the trainer measures it."""
        shares = {"reward": self.reward / self.samples, "new_share": self.new / self.samples}
        shares["negligible_share"] = self.negligible / self.samples
        return {"samples": self.samples, **shares, "entropy": self.surprise / self.tokens}


@dataclass(kw_only=True)
class LoraLearner:
    """Learns on policy from one model's replies, and by imitation from any operator's gains."""

    model: str
    direction: Direction
    reward: Reward
    algorithm: Algorithm
    imitation: Imitation
    policy: Trainable
    trainer: Trainer
    checkpoints: Checkpoints
    detector: CollapseDetector
    groups_per_update: int
    keep: int
    wait: Wait
    baseline: RunningMean | None = None
    masks_truncated: bool = False

    def __post_init__(self) -> None:
        self._known, self._totals = SeenBehaviours(), _Totals()
        self._groups: list[list[Rollout]] = []
        self._withdrawn: Set[int] = frozenset()

    def recall(self, program: Program) -> None:
        self._known.add(program)

    def observe(self, group: Sequence[Attempt]) -> None:
        ranking, rollouts = Ranking(group, self._known, self.direction), []
        group = [one for one in group if not any(parent.id in self._withdrawn for parent in one.parents)]
        for attempt in filter(self._is_trained_on, group):
            child, rollout = ranking.child_of(attempt), rollout_of(attempt, ranking, self.reward(attempt, ranking))
            is_new = bool(child and child.id == attempt.id and self._known.is_new(child))
            self._totals.add(rollout, new=is_new, negligible=bool(child and ranking.is_negligible(child)))
            rollouts.append(rollout)
        if rollouts:
            self._groups.append(self.baseline.with_advantages(rollouts) if self.baseline else rollouts)
        self.imitation.observe(group, ranking)
        for child in ranking.children.values():
            self._known.add(child)

    def reinforce(self, replies: Sequence[Completion], rewards: Sequence[float]) -> None:
        paid = zip(replies, rewards, strict=True)
        if group := [Rollout(one.tokens, reward, None, one.policy_version) for one, reward in paid if one.tokens]:
            self._groups.append(group)
            for rollout in group:
                self._totals.add(rollout, new=rollout.reward > 0)

    def begin_epoch(self) -> None:
        # The rewards of waiting groups were settled within their own epoch, so they still hold.
        self._groups = [[rollout._replace(fitness=None) for rollout in group] for group in self._groups]
        self._known = SeenBehaviours()
        self.imitation.clear()
        self.algorithm.begin_epoch()
        if self.baseline:
            self.baseline.begin_epoch()

    def withdraw(self, ids: Set[int]) -> None:
        groups = ([rollout for rollout in group if ids.isdisjoint(rollout.attempts)] for group in self._groups)
        self._groups, self._known, self._withdrawn = list(filter(None, groups)), self._known.without(ids), ids
        self.imitation.withdraw(ids)
        self.algorithm.withdraw(ids)

    @property
    def ready(self) -> bool:
        return len(self._groups) >= self.groups_per_update

    async def update(self) -> Update | None:
        groups, self._groups = self._groups, []
        steps = self.algorithm.steps(groups, self.imitation.take(), self.checkpoints.newest)
        stats = self._totals.means()
        # A collapsed policy gives nothing to learn from, so the totals go on growing until the detector can tell.
        if not steps and not (self.checkpoints.newest and self.detector.check(stats)):
            return None
        self._totals = _Totals()
        update = await self._train(self.checkpoints.newest + 1, steps, stats)
        self.detector.note(update)
        return update

    def _is_trained_on(self, attempt: Attempt) -> bool:
        ours = attempt.proposal.model == self.model and attempt.completion.tokens is not None
        return ours and attempt.counts and not (self.masks_truncated and attempt.completion.truncated)

    async def _train(self, version: int, steps: Sequence[Step], stats: Stats) -> Update:
        began, checkpoints, folder = time.monotonic(), self.checkpoints, self.checkpoints.folder(version)
        recent = range(version - self.keep, version)
        kept = {*recent, checkpoints.latest_up_to(self.detector.last_good), *self.policy.versions_in_use()}
        for outdated in checkpoints.other_than(kept):
            await self.trainer.discard(outdated)
        good, note = None, ""
        async with self.policy.updating_to(version, folder):
            if self.algorithm.restarts:
                await self.trainer.restore(checkpoints.stored(0))
            stats |= await self._take(steps, version)
            if skipped := stats.get("skipped"):
                note = describe_skipped(skipped)
            if rollback := self.detector.check(stats):
                good = checkpoints.latest_up_to(rollback.version)
                note = f"Rolled the adapter back to version {good}, because {rollback.reason}. {note}".strip()
                await self.trainer.restore(checkpoints.stored(good))
            await self.trainer.save(folder)
        checkpoints.newest = version
        finite = {name: value for name, value in stats.items() if math.isfinite(value)}
        return Update(version, finite | {"seconds": time.monotonic() - began}, good, note)

    async def _take(self, steps: Sequence[Step], version: int) -> Stats:
        shares = [0.0]
        with showing(self.wait, "training", lambda: f"training version {version}, {shares[-1]:.0%} done"):
            return await self.trainer.train(steps, shares.append)
