"""A run whose model seems to learn, and whose two sides answer a check as they are told to."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any

import skerry
from skerry.engine import session
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.protocols import Model
from skerry.evolve.types import Completion, Update
from support.server import rewrite


@dataclass
class ScriptedPolicy:
    """In the search, its first reply scores 1000 and the later ones less. A side maps a parent's score to a value."""

    sides: dict[str, Any]
    asked: dict[str, list]
    side: str = ""

    def twin(self, costs, *, adapted):
        return replace(self, side="trained" if adapted else "base")

    def fits(self, prompt):
        return True

    async def sample(self, proposal, count):
        if self.side:
            self.asked[self.side].append(proposal)
            return [Completion(rewrite(self.sides[self.side](proposal.parents[0].score))) for _ in range(count)]
        values = [1000] * count if proposal.number == 1 else Random(proposal.seed).sample(range(100, 900), count)
        return [Completion(rewrite(value)) for value in values]


class CountingLearner:
    """Makes a new version after each group."""

    def __init__(self, version):
        self.version, self.ready = version, False

    def recall(self, program):
        pass

    def observe(self, group):
        self.ready = True

    async def update(self):
        self.version, self.ready = self.version + 1, False
        return Update(self.version, {})


def learning_run(monkeypatch, problem, out, trained, base, asked=None, **settings):
    async def open_models(job, context, workers):
        policy = ScriptedPolicy({"trained": trained, "base": base}, asked or {"trained": [], "base": []})
        learner = CountingLearner(context.store.policy_version())
        return Ensemble(context.for_size(None).settings, [Model("scripted", policy, 4)], 1, learner)

    monkeypatch.setattr(session, "open_models", open_models)
    usual = {"samples": 32, "workers": 1, "quiet": True, "rl": {"check_parents": 8}, "islands": {"count": 1}}
    return skerry.run(problem, out, **usual | settings)
