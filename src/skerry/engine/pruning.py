"""The last step of a timed run: its winner loses the changes that do not pay, and is then tried afresh."""

import time
from contextlib import suppress
from dataclasses import replace

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.trials import Finalist, Finding, Trial, Unmeasured
from skerry.evolve.changes import PRUNE
from skerry.evolve.changes.cached_evaluator import CachedEvaluator, Measurement
from skerry.evolve.changes.pruning import pruned
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import BudgetSpent
from skerry.evolve.problem import Problem
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.speedups import REMEMBERED
from skerry.evolve.store.verdicts import store_verdict
from skerry.evolve.system.waiting import showing
from skerry.evolve.types import Child, Evaluation, Outcome, Program, Proposal

_DONE = "pruned"  # This is a topic of the journal.
_SHARE_FOR_A_VARIANT = 0.25
_WIDEST_MARGIN = 2.5  # This is a multiple of the timing's precision.


_SLOWER = Finding(False, "It measured slower.")


class Pruner:
    """Variants are timed against the winner itself, which shows a small loss far better than the seed would."""

    def __init__(self, problem: Problem, settings: Settings, pool: Pool, pipeline: Pipeline, seconds: float) -> None:
        self._problem, self._settings, self._pool, self._seconds = problem, settings, pool, seconds
        self._pipeline, self._state, self._store = pipeline, pipeline.state, pipeline.state.store
        self._observer = pipeline.state.observer
        self._tried: set[int] = set()

    def is_due(self, winner: Program) -> bool:
        """Whether this winner has yet to be pruned."""
        return (
            bool(self._seconds)
            and winner.id > 0
            and not (winner.id in self._tried or self._store.entries(_DONE, winner.id))
        )

    async def prune(self, winner: Program, seed: Program, trial: Trial) -> None:
        """Let a smaller program take the winner's place, if there is one that holds."""
        self._tried.add(winner.id)
        try:
            if (source := await self._smallest(winner, seed)) != winner.source:
                await self._put_on_trial(source, winner, trial)
        except (Unmeasured, BudgetSpent) as error:
            self._observer.say(f"Attempt {winner.id} could not be pruned. A resume tries again.\n{error}")
        else:
            self._store.add_entry(_DONE, {}, winner.id)

    async def _smallest(self, winner: Program, seed: Program) -> str:
        seconds = min(self._settings.timing.seconds, self._seconds * _SHARE_FOR_A_VARIANT)
        timing = self._settings.timing.model_copy(update={"seconds": seconds})
        timed = Timed(self._pool, winner.source, timing, self._problem.goal, self._observer.wait)

        async def evaluate(source: str) -> Evaluation:
            if recalled := self._recalled(source, winner):
                return recalled
            self._state.say_once(PRUNE, "Timing the best program without each of its changes.")
            return await self._against(winner, source, timed)

        def progress() -> str:
            return f"looking for changes that do not pay, for about {self._seconds:g} s at most: variant {cached.used}"

        cached = CachedEvaluator(evaluate, self._key, self._problem, self._settings)
        cached.assume(winner.source, Measurement("ok", 1.0))
        with showing(self._observer.wait, PRUNE, progress):
            deadline = time.monotonic() + self._seconds
            source, is_complete = await pruned(seed.source, winner.source, self._problem.filename, cached, deadline)
        if not is_complete:
            self._observer.say(
                "There was no time to try the winner without each change. edits.prune_seconds gives more."
            )
        return source

    async def _against(self, winner: Program, source: str, timed: Timed) -> Evaluation:
        """A variant that looks clearly slower counts as slower however noisy the machine is, so no gain is lost."""
        if (result := await self._pool.evaluate(source)).score is not None:
            remembered = max(0, result.metrics.get(REMEMBERED, 0) - winner.metrics.get(REMEMBERED, 0))
            result = await timed.retime(source, {REMEMBERED: remembered} if remembered else {})
        if result.score is None:
            return result
        low, high = result.metrics["speedup_interval"]
        margin = min((high - low) / 2, _WIDEST_MARGIN * self._settings.timing.precision)
        return _timing_of(result.metrics["speedup"], min(margin, result.metrics["speedup"] / 2))

    def _recalled(self, source: str, winner: Program) -> Evaluation | None:
        """A program that the run has had needs no timing if it failed, was rejected or was far slower."""
        if (id := self._state.deduplicator.first_with(self._key(source))) is None:
            return None
        if not (known := self._store.program(id)):
            return Evaluation(Outcome.INVALID)
        lead = winner.metrics["speedup_interval"][0] / known.metrics.get("speedup_interval", (1, 1))[1]
        far = 1 + 2 * _WIDEST_MARGIN * self._settings.timing.precision
        if id > 0 and lead < far:
            return None
        return _timing_of(1 / max(lead, far), 0)

    def _key(self, source: str) -> str:
        with suppress(SyntaxError):
            return fingerprint(source, self._problem.filename, verbatim="source" in self._pool.functions)
        return source

    async def _put_on_trial(self, source: str, winner: Program, trial: Trial) -> None:
        """The timings that chose it may have been lucky, so its score comes from the trial alone."""
        with showing(self._observer.wait, PRUNE, lambda: "checking and timing the pruned program afresh"):
            finding = await self._finding(source, winner, trial)
        if not finding.is_gain or not finding.result:
            self._observer.say(f"Attempt {winner.id} stays whole, since its pruned form does not hold. {finding.text}")
        elif winner.id not in self._state.rejections.withdrawn:
            proposal = Proposal(PRUNE, winner.island or 0, (winner,), sampled=False, number=self._state.next_proposal())
            (attempt,) = await self._pipeline.receive(proposal, [Child(source)], finding.result)
            self._store.add_entry(_DONE, {}, attempt.id)
            store_verdict(self._store, attempt.id, finding.text, {})
            self._observer.say(f"Attempt {attempt.id} is attempt {winner.id} without the changes that do not pay.")
            self._state.progress.best = None  # The pruned program leads now, even if its score is a little lower.
            await self._pipeline.admit(attempt)
            self._pipeline.raise_failure()

    async def _finding(self, source: str, winner: Program, trial: Trial) -> Finding:
        checked = await self._pool.evaluate(source)
        if checked.score is None:
            return Finding(False, checked.feedback)
        metrics = {name: value for name, value in checked.metrics.items() if name in winner.metrics}
        finding = await trial.run(Finalist(replace(winner, source=source, metrics=metrics)))
        if not finding.is_gain or not finding.result:
            return finding
        return finding if keeps_the_gain(finding.result, winner, self._settings.timing) else _SLOWER


def keeps_the_gain(pruned: Evaluation, winner: Program, timing: Timing) -> bool:
    """A lost gain is worse than an idle line, so a wide interval is no reason to believe the smaller program."""
    return bool(pruned.metrics["speedup"] * (1 + timing.precision) >= winner.metrics["speedup_interval"][0])


def _timing_of(ratio: float, margin: float) -> Evaluation:
    return Evaluation(Outcome.OK, ratio, {"speedup": ratio, "speedup_interval": [ratio - margin, ratio + margin]})
