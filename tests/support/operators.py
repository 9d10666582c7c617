"""A search and a group that run operators in this process, on programs that the tests wrote."""

import asyncio
import math
from dataclasses import replace
from random import Random
from types import SimpleNamespace

from skerry import Settings
from skerry.evolve.gains import GainScale
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.search.parser import parse
from skerry.evolve.types import Attempt, Child, Evaluation, Outcome
from skerry.islands.archipelago import Archipelago
from support.tools import program


def score_of(source, call):
    try:
        exec(source, scope := {})
        score = float(eval(call, scope))
    except Exception:
        return None
    return score if math.isfinite(score) else None


class Greedy:
    """Keeps every child, and always makes the best one the parent. `call` is an expression that gives the score."""

    hints, gains = (), GainScale()
    rejections = SimpleNamespace(count=0, withdrawn=frozenset(), is_quoted_in=lambda text: False)

    def __init__(self, seed, call, wrap=lambda population: population):
        self.call, self.children, self.remaining = call, [], 0
        self.seed_program = self.best = program(0, score_of(seed, call), None, source=seed)
        islands = {"count": 1, "temperature": 1e-9, "patience": 0, "elite_share": 0}
        self.population = wrap(Archipelago(Settings(islands=islands)))
        self.population.admit(self.seed_program)

    def turn(self, operator, seed, size=None):
        """The operator's proposal, once its group is made."""
        if proposal := operator.propose(self, RecordedChoices(Random(seed))):
            self.proposal = replace(proposal, seed=seed, size=size or operator.size)
            self.remaining, self.attempts = self.proposal.size, []
            asyncio.run(operator.generate(self.proposal, self))
        return proposal

    def search(self, operator, samples):
        for seed in range(samples):
            if len(self.children) < samples:
                self.turn(operator, seed, min(operator.size, samples - len(self.children)))
        return self.best

    def tried_on(self, parent, island, count):
        return []

    def say_once(self, topic, message):
        pass

    def revise(self, proposal):
        self.proposal = proposal

    async def finished(self):
        return self.attempts

    async def is_known(self, source):
        return source in (self.seed_program.source, *(child.source for child in self.children))

    async def submit(self, children):
        for made, completion in children:
            self.children.append(child := parse(made, "program.py"))
            self.remaining -= 1
            self.latest = score_of(child.source, self.call)
            result = Evaluation(Outcome.ERROR if self.latest is None else Outcome.OK, self.latest)
            self.attempts.append(Attempt(len(self.children), self.proposal, completion, child.source, None, result))
            if self.latest not in (None, self.proposal.parents[0].score):
                self.population.admit(scored := program(len(self.children), self.latest, source=child.source))
                self.best = max(self.best, scored, key=lambda one: one.fitness)

    async def score(self, source):
        await self.submit([child := Child(source)])
        result = Evaluation(Outcome.ERROR if self.latest is None else Outcome.OK, self.latest)
        if self.latest == self.proposal.parents[0].score:
            result = Evaluation(Outcome.DUPLICATE)
        return Attempt(len(self.children), self.proposal, child.completion, source, None, result)
