"""A real coordinator and store, with an operator, an evaluator and a learner that only record what they are asked."""

import asyncio
from contextlib import closing, contextmanager

from skerry import Problem
from skerry.engine.build import Blueprint, Runtime, build_search
from skerry.engine.job import Job
from skerry.evolve.config.loading import validate
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.protocols import Model
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.store.record import ProblemRecord
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Child, Evaluation, Outcome, Proposal, Update

PROBLEM = Problem("x = 0\n", len)


class Counting:
    """Its children are `x = 1`, `x = 2` and so on. It hands in only `used` of a group, and fails at `fails_at`."""

    name = "counting"

    def __init__(self, size=1, used=None, fails_at=None, made=0):
        self.size, self._used, self._fails_at, self.made = size, used or size, fails_at, made

    def propose(self, search, choices):
        island, parents, _ = search.population.select(choices, 1, 0)
        return Proposal(self.name, island, tuple(parents), model="fake", size=self.size)

    async def generate(self, proposal, group):
        for _ in range(min(self._used, group.remaining)):
            self.made += 1
            if self.made == self._fails_at:
                raise RuntimeError("the operator broke")
            await group.submit([Child(f"x = {self.made}\n")])


class Reading:
    """Scores `x = N` as N, after `turns(N)` turns of the event loop."""

    def __init__(self, turns=lambda value: 0):
        self._turns, self.scored, self.running, self.most_running = turns, [], 0, 0

    async def evaluate(self, source, *, start=None, record=None):
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        for _ in range(self._turns(value := int(source.split()[-1]))):
            await asyncio.sleep(0)
        self.running -= 1
        self.scored.append(value)
        return Evaluation(Outcome.OK, value, signature=str(value))


class Recording:
    """A learner that makes a version after every two groups."""

    def __init__(self):
        self.recalled, self.groups, self._waiting, self._version = [], [], 0, 0

    def recall(self, program):
        self.recalled.append(program.id)

    def observe(self, group):
        self.groups.append([attempt.id for attempt in group])
        self._waiting += 1

    @property
    def ready(self):
        return self._waiting >= 2

    async def update(self):
        self._waiting, self._version = 0, self._version + 1
        return Update(self._version, {})


@contextmanager
def fake_search(folder, operator, evaluator, *, learner=None, callbacks=(), methods=(), workers=2, **given):
    """The coordinator of the run in the folder, which is begun if it is new."""
    settings = validate({"islands": {"count": 1}, "concurrency": 1, **given})
    blueprint = Blueprint(Job(PROBLEM, folder, settings, {}, callbacks=callbacks))
    blueprint.methods += methods
    with writing(folder, PROBLEM.goal) as store, closing(Parsers(PROBLEM.filename, 1)) as parsers:
        if not store.record.has_problem:
            seed = PROBLEM.seed, "seed", Evaluation(Outcome.OK, 0, signature="0")
            store.begin(ProblemRecord("fake", PROBLEM.goal, PROBLEM.filename), [seed])
        runtime = Runtime(store, Rejections(store), parsers, workers, {}, Observer())
        ensemble = Ensemble(settings, [Model("fake", None, operator.size)], 1, learner)
        yield build_search(blueprint, runtime, ensemble, {operator: 1}, evaluator)


def run_fake(*parts, **options):
    """The rule that ended the run."""
    with fake_search(*parts, **options) as search:
        return asyncio.run(search.run())
