"""The end of a run: its best programs are tried on runs that selection never saw."""

from collections.abc import Iterator
from dataclasses import replace

from skerry.engine.pruning import Pruner
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.trials import Finalist, NoisyTrial, TimedTrial, Trial, Unmeasured
from skerry.evaluators.scoring.verdicts import Verdict, reach_verdict
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import BudgetSpent
from skerry.evolve.methods.epochs.suite import OWN_SCORE
from skerry.evolve.problem import Problem
from skerry.evolve.search.combiner import Combiner
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.epochs import seed_ids
from skerry.evolve.store.history import last_ids
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.summaries import best_ids, source_of
from skerry.evolve.store.verdicts import store_verdict, stored_verdict
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Program

_MAX_FINALISTS = 1000
_SEEDS_APART = 1000  # A search uses the lowest random seeds, and each ending of a run gets a stretch of its own.


class Finals:
    """The trials of one run."""

    def __init__(
        self, problem: Problem, settings: Settings, evaluators: PoolEvaluatorFactory, observer: Observer
    ) -> None:
        self._problem, self._settings, self._evaluators, self._observer = problem, settings, evaluators, observer

    async def hold(self, store: Store, combiner: Combiner | None = None, pruner: Pruner | None = None) -> None:
        """Store a verdict, unless the best program has one. A winner that is rejected meanwhile calls for another."""
        if combiner and stored_verdict(store) is None:
            await combiner.conclude()
        while leaders := store.best(1):
            if stored_verdict(store) is not None:
                if not pruner or not (seed := store.seed()) or not pruner.is_due(leaders[0]):
                    return
                self._observer.close()
                await pruner.prune(leaders[0], seed, self._trial(store, seed))
            elif verdict := await self.verdict(store):
                store_verdict(store, verdict.winner, verdict.text, verdict.results)
                if combiner and verdict.winner != leaders[0].id:  # The leader may have had sound gains too.
                    await combiner.conclude()
            else:
                return

    async def verdict(self, run: Reader) -> Verdict | None:
        """Try the finalists, and store nothing. The result is None if they cannot be tried."""
        epoch = run.record.epoch
        seeds = list(filter(None, map(run.program, seed_ids(run))))
        # Without a seed, the first program that scored stands in for one.
        seed = max(seeds, key=lambda seed: seed.fitness) if seeds else next(run.programs(), None)
        if not seed or (epoch.objective == "scorer" and not epoch.final):
            return None
        recall_noise(self._evaluators, run)
        trial, is_noisy = self._trial(run, seed), self._evaluators.variation.is_found
        if (is_noisy or self._problem.is_timed) and trial.takes(run.best(1)[0]):
            self._observer.close()  # Its last line shows a score that may not stand.
            self._observer.say("Measuring the best programs afresh.")
        try:
            verdict = await reach_verdict(_finalists(run, seed), seed, trial, self._problem.goal, self._observer.say)
        except (Unmeasured, BudgetSpent) as error:
            self._observer.say(f"The best program could not be measured afresh. A resume tries again.\n{error}")
            return None
        if verdict.winner == seed.id and not verdict.text and (is_noisy or self._problem.is_timed):
            verdict.text = "No program beats the seed by more than the noise in its measurement."
        return verdict

    def _trial(self, run: Reader, seed: Program) -> Trial:
        goal, settings = self._problem.goal, self._settings
        pool = self._evaluators.against(
            [source_of(run, id) or "" for id in run.record.epoch.state.get("opponents", ())]
        )
        if self._problem.is_timed:
            timed = Timed(pool, self._problem.seeds[0], settings.timing, goal, self._observer.wait)
            return TimedTrial(pool, timed, seed, goal)
        first_seed = _SEEDS_APART * (1 + last_ids(run)[0] % 2_000_000)
        is_noisy = self._evaluators.variation.is_found
        return NoisyTrial(pool, _finalist(run, seed), goal, settings.noise.final, first_seed, is_noisy=is_noisy)


def recall_noise(evaluators: PoolEvaluatorFactory, run: Reader) -> None:
    """Tell the evaluators what the stored seed and the stored best program show of the noise."""
    for program in filter(None, [run.seed(), *run.best(1)]):
        evaluators.variation.recall(program.metrics)


def ranked_by(verdict: Verdict, run: Reader, count: int) -> list[Program]:
    """The best programs, as they would stand if a verdict were stored."""
    programs = []
    for program in filter(
        None, map(run.program, dict.fromkeys([verdict.winner, *best_ids(run, count + len(verdict.results))]))
    ):
        if not (result := verdict.results.get(program.id)):
            programs.append(program)
        elif result.score is not None:
            programs.append(replace(program, score=result.score, metrics=result.metrics))
    # Those that were not tried come before those that did not hold.
    return [programs[0], *sorted(programs[1:], key=lambda program: program.id in verdict.results)][:count]


def _finalists(run: Reader, seed: Program) -> Iterator[Finalist]:
    ids = (id for id in best_ids(run, _MAX_FINALISTS) if id > 0 and id != seed.id)
    return (_finalist(run, program) for program in filter(None, map(run.program, ids)))


def _finalist(run: Reader, program: Program) -> Finalist:
    bonus = program.score - program.metrics[OWN_SCORE] if run.record.epoch.objective == "tests" else 0
    return Finalist(program, run.start(program.id), run.solution(program.id), bonus)
