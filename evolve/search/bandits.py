"""The choices behind one proposal: by fixed weights, or by a bandit that follows recent gains."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from random import Random

from skerry.evolve.origin import Origin, Topic
from skerry.evolve.types import Credit

_DECAY, _LEADER_SHARE, _LARGEST_EXPONENT = 0.995, 0.8, 50


class Bandit:
    """Upper confidence bounds on decayed mean rewards, which are scaled by the best of those means."""

    def __init__(self) -> None:
        self._pulls: defaultdict[str, float] = defaultdict(float)
        self._rewards: defaultdict[str, float] = defaultdict(float)

    def reward(self, arm: str, value: float) -> None:
        """Count one pull of an arm, and let all earlier pulls fade a little."""
        for known in self._pulls:
            self._pulls[known] *= _DECAY
            self._rewards[known] *= _DECAY
        self._pulls[arm] += 1
        self._rewards[arm] += value

    def bounds(self, arms: Collection[str]) -> dict[str, float]:
        """Each arm's upper confidence bound, which is infinite until it has been pulled."""
        pulls = {arm: pulled for arm in arms if (pulled := self._pulls.get(arm, 0)) > 1e-9}
        means = {arm: self._rewards[arm] / pulled for arm, pulled in pulls.items()}
        scale, spread = max(means.values(), default=0) or 1, 2 * math.log(max(1, sum(pulls.values())))
        return {arm: means[arm] / scale + math.sqrt(spread / pulls[arm]) if arm in pulls else math.inf for arm in arms}

    def pick(self, arms: Collection[str], rng: Random) -> str:
        """Mostly the arm with the highest bound, and sometimes another."""
        bounds = self.bounds(arms)
        leader = rng.choice([arm for arm in arms if bounds[arm] == max(bounds.values())])
        if len(arms) == 1 or bounds[leader] == math.inf or rng.random() < _LEADER_SHARE:
            return leader
        return rng.choice([arm for arm in arms if arm != leader])


class Bandits:
    """A bandit for each topic that adapts. Their state is a replay of the stored credits."""

    def __init__(self, topics: Collection[str], seed_fitness: float) -> None:
        self.by_topic = {Topic(topic): Bandit() for topic in topics}
        self.seed_fitness = seed_fitness

    def credit(self, credit: Credit) -> None:
        """Reward the choices behind an attempt by its gain over its parent and the seed."""
        reward = math.expm1(min(credit.gain(self.seed_fitness) / (abs(self.seed_fitness) or 1), _LARGEST_EXPONENT))
        for topic, bandit in self.by_topic.items():
            if topic in credit.origin.picks:
                bandit.reward(credit.origin.picks[topic], reward)


class RecordedChoices:
    """The choices behind one proposal. A topic that has a bandit is left to it."""

    def __init__(self, rng: Random, bandits: Mapping[Topic, Bandit] | None = None) -> None:
        self.rng, self.origin, self._bandits = rng, Origin(), bandits or {}

    def pick(self, topic: Topic, weights: Mapping[str, float]) -> str:
        if bandit := self._bandits.get(topic):
            return self._recorded(topic, bandit.pick([arm for arm in weights if weights[arm]], self.rng))
        return self._recorded(topic, self.rng.choices(list(weights), list(weights.values()))[0])

    def first_or_best(self, topic: Topic, options: Sequence[str]) -> str:
        """The first of the options, or the bandit's choice if the topic has one."""
        bandit = self._bandits.get(topic)
        return self._recorded(topic, bandit.pick(sorted(options), self.rng) if bandit else options[0])

    def _recorded(self, topic: Topic, option: str) -> str:
        self.origin = self.origin.with_pick(topic, option)
        return option
