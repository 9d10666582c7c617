"""When an epoch ends, and what happens then. Each epoch is one run of the coordinator, which knows nothing of this."""

import sys
from collections.abc import Awaitable, Callable

from skerry.evolve.config.epoch_settings import Epochs
from skerry.evolve.errors import BudgetSpent, InputError, Stop
from skerry.evolve.methods.epochs.author import Author
from skerry.evolve.methods.epochs.base import EpochEnd, EvaluatorFactory, Objective
from skerry.evolve.methods.epochs.opponents import Opponents
from skerry.evolve.methods.epochs.scorer import Scorer
from skerry.evolve.methods.epochs.suite import Tests
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.store import history
from skerry.evolve.store.epochs import seed_ids
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.writer import Store

FIXED = Epoch().objective
_OBJECTIVES = {FIXED: Objective, "opponents": Opponents, "tests": Tests, "scorer": Scorer}


class Schedule:
    """A run's epochs. All its state is in the store, and an epoch is replaced in one transaction."""

    def __init__(
        self, problem: Problem, settings: Epochs, store: Store, evaluators: EvaluatorFactory, observer: Observer
    ) -> None:
        self._store, self._observer, self._length = store, observer, settings.samples
        self._objectives = {
            name: kind(problem, settings, store, evaluators, observer) for name, kind in _OBJECTIVES.items()
        }
        self._wanted: str = settings.objective
        self._has_scorer = settings.scorer is not None
        if self._wanted == "opponents" and not evaluators.takes_opponents:
            observer.say("The evaluator takes no `opponents`, so this run has no epochs.")
            self._wanted = FIXED
        if self._wanted in ("tests", "scorer") and not evaluators.runs_scripts:
            raise InputError(f"epochs.objective = {self._wanted} needs a Python program in Skerry's own format.")
        if self._wanted == "scorer" and problem.objectives:
            raise InputError("A scorer gives one number, so epochs.objective = scorer cannot serve `objectives`.")

    def evaluator(self) -> Evaluator:
        """What scores programs in the current epoch."""
        epoch = self._store.record.epoch
        return self._objectives[epoch.objective].evaluator(epoch)

    async def run(self, ensemble: Ensemble, search: Callable[[int], Awaitable[str]]) -> str:
        """Search epoch by epoch, and name the rule that ended the last. Most runs have only one.

        `search` builds a search from the store, as a resume does, and runs it until the run has so many samples.
        """
        reason = ""
        while True:
            try:
                until = await self._begin(ensemble, early=reason == "target")
            except BudgetSpent as spent:
                self._observer.say(str(spent))
                return "cost"
            except Stop:
                return "requested"
            reason = await search(until)
            if self._store.samples() >= ensemble.settings.samples or not self._goes_on(reason):
                return reason

    async def _begin(self, ensemble: Ensemble, *, early: bool) -> int:
        """Begin the next epoch if it is due, or `early`. Returns the run's samples at which the current one ends."""
        epoch, samples = self._store.record.epoch, self._store.samples()
        if epoch.objective == self._wanted == FIXED:
            return sys.maxsize
        if not (early or epoch.final or epoch.objective != self._wanted or samples >= epoch.samples + self._length):
            return epoch.samples + self._length
        if self._store.pending():  # They were made for the epoch that ends, and are scored in it first.
            return samples
        if not ensemble.models and epoch.objective != self._wanted:
            self._check_without_a_model()
        await self._end_epoch(self._wanted, ensemble, final=False)
        if ensemble.learner:
            ensemble.learner.begin_epoch()
        return sys.maxsize if self._wanted == FIXED else samples + self._length

    def _goes_on(self, reason: str) -> bool:
        """Whether the run outlasts an epoch that stopped for this reason. A target must hold in the next one too."""
        epoch = self._store.record.epoch
        may_be_premature = reason == "target" and self._store.samples() > epoch.samples
        return {epoch.objective, self._wanted} != {FIXED} and (reason == "samples" or may_be_premature)

    async def finish(self) -> None:
        """Give the best programs their final common evaluation, unless they have had it."""
        epoch = self._store.record.epoch
        if epoch.objective == FIXED or (epoch.final and history.last_ids(self._store)[0] == epoch.after):
            return
        self._observer.close()  # Its last line shows a score of the epoch that ends, so it must come first.
        try:
            await self._end_epoch(epoch.objective, None, final=True)
        except BudgetSpent:
            self._observer.say("The final evaluation could pass stop.cost. Raise it and resume to have one.")

    def _check_without_a_model(self) -> None:
        if self._wanted == "tests":
            self._observer.say("This run has no model to write its tests. Name one with --model.")
        elif self._wanted == "scorer" and not self._has_scorer:
            raise InputError("This run has no model to write its scorer. Name one with --model, or set epochs.scorer.")

    async def _end_epoch(self, name: str, ensemble: Ensemble | None, *, final: bool) -> None:
        store, objective, ended = self._store, self._objectives[name], self._store.record.epoch
        state, number = ended.state if ended.objective == name else {}, ended.number + 1
        state, survivors = await objective.advance(EpochEnd(ended, state, final, Author(ensemble, store, number)))
        epoch = Epoch(number, name, state, final)
        # A program that an epoch dropped may have been written again since.
        ids = list({objective.source(id): id for id in [*sorted(survivors, reverse=True), *seed_ids(store)]}.values())
        results = zip(ids, await objective.score_all(objective.evaluator(epoch), ids), strict=True)
        scored = {id: result for id, result in results if result.score is not None}
        store.begin_epoch(epoch, scored)
        title = "The final evaluation" if final else f"Epoch {number}"
        self._observer.say(f"{title}: {len(scored)} of {len(ids)} programs scored afresh, on a scale of its own.")
