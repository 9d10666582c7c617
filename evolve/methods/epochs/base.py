"""What an objective is, and what it may use at the end of an epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from skerry.evolve.config.epoch_settings import Epochs
from skerry.evolve.methods.epochs.author import Author
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.summaries import source_of
from skerry.evolve.store.writer import Store
from skerry.evolve.system.tasks import for_each
from skerry.evolve.types import Evaluation

MIN_FINALISTS = 8


class EvaluatorFactory(Protocol):
    """The ways in which a program can be run."""

    size: int  # evaluations at once
    takes_opponents: bool
    runs_scripts: bool

    def evaluator(self, opponents: Sequence[str] = ()) -> Evaluator:
        """The problem's evaluator, with these sources as its `opponents`, or else the seeds."""

    async def run_script(self, script: str, result: str, source: str) -> Evaluation:
        """Run untrusted code that calls a program. The score is the value of the expression `result` after it."""


class EpochEnd(NamedTuple):
    """The end of an epoch."""

    epoch: Epoch
    state: Mapping[str, Any]  # the objective's own, which is empty the first time
    final: bool  # whether the common evaluation for the export comes next
    author: Author


class Choice(NamedTuple):
    """The next epoch: the objective's state as JSON, and the ids of the programs that survive beside the seeds."""

    state: Mapping[str, Any]
    survivors: Sequence[int]


@dataclass(frozen=True)
class Objective:
    """How programs are scored within an epoch, and what changes after it. This one is the evaluator, unchanged."""

    problem: Problem
    settings: Epochs
    store: Store
    evaluators: EvaluatorFactory
    observer: Observer

    def evaluator(self, epoch: Epoch) -> Evaluator:
        """What scores programs in an epoch of this objective."""
        return self.evaluators.evaluator()

    async def advance(self, end: EpochEnd) -> Choice:
        """Choose the next epoch. A kill may make this run again, so whatever it pays for goes to the journal."""
        return Choice({}, self.best_ids(final=True))

    def best_ids(self, *, final: bool) -> list[int]:
        """The programs that survive for their score. An export needs several, however few an epoch keeps."""
        return [program.id for program in self.store.best(max(self.settings.survivors, MIN_FINALISTS * final))]

    def source(self, id: int) -> str:
        """A program's text, whether or not it has a standing score."""
        return source_of(self.store, id) or ""

    async def score_all(self, evaluator: Evaluator, ids: Sequence[int]) -> list[Evaluation]:
        """Score stored programs, each from the construction that it first started from. Nothing is stored."""
        retrying = RetryingEvaluator(evaluator, self.observer, self.source(0) or None)
        return await for_each(
            lambda id: retrying.evaluate(self.source(id), start=self.store.start(id)), ids, self.evaluators.size
        )
