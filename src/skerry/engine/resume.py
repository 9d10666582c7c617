"""Before the first sample: scoring the seeds, proving that the stored scores still hold, or scoring them again."""

from typing import Any

from skerry.catalog import location_of
from skerry.engine.identity import remedy
from skerry.engine.job import Job
from skerry.engine.pools import WatchedPool
from skerry.engine.rescoring import Rescoring
from skerry.engine.stored_problem import keep_copy
from skerry.evaluators.pools.base import Pool
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import InputError, listed
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.failures import Triage
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.schema import PROBLEM
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Evaluation, Outcome


async def begin(job: Job, store: Store, pool: Pool, evaluator: Evaluator, observer: Observer) -> None:
    """Store the problem and its seeds' scores, or check that it is the one whose scores are stored."""
    assert isinstance(pool, WatchedPool)
    problem, stored = job.problem, store.meta("problem")
    record = _record_of(problem)
    if stored and problem.folder == store.folder.resolve() / PROBLEM:
        record |= {key: stored[key] for key in ("name", "location")}
        observer.say(f"The problem is no longer in {stored['location']}, so the run's copy is used: {problem.folder}")
    unfinished = store.meta("rescoring")
    goes_on = bool(unfinished) and not pool.identity.changes_since(store, unfinished)
    if stored and store.has_attempts() and not (job.rescore or goes_on):
        _go_on(store, pool, stored | record)
    else:
        if goes_on:
            pool.identity.continue_from(unfinished)
        sources = [] if problem.seed is None else problem.seeds
        triage = Triage(evaluator, observer, next(iter(sources), None))
        seeds = [await _scored_seed(source, problem, triage, "source" in pool.functions) for source in sources]
        record["digest"] = pool.identity.summary()
        if store.has_attempts():
            await Rescoring(store, pool, record, seeds, observer).run(triage, goes_on=goes_on)
        else:
            with store.transaction():
                store.begin(record, seeds)
                store.set_meta(identity=pool.record())
    pool.on_news = lambda: store.set_meta(identity=pool.record())
    if job.settings.islands.selection == "cases" and any(not best.cases for best in store.best(1)):
        observer.say("The best program has no table of `cases`. Without any, parents are drawn by their score alone.")
    keep_copy(problem, store.folder)


async def note_files_read(job: Job, store: Store, pool: Pool) -> None:
    """Without a seed, the summary by which reports tell problems apart was made before any data was read."""
    assert isinstance(pool, WatchedPool)
    if job.problem.seed is None:
        record = store.meta("problem")
        store.set_meta(problem=record | {"digest": pool.identity.summary() | record["digest"]})


def _go_on(store: Store, pool: WatchedPool, record: dict[str, Any]) -> None:
    if changed := pool.identity.changes_since(store):
        raise InputError(
            f"The problem changed since the run in {store.folder} began: {listed(changed)}.\n{remedy(changed)}"
        )
    pool.identity.continue_from(stored := store.meta("identity"))
    pool.is_learning = stored.get("is_learning", True)
    store.set_meta(problem=record, identity=pool.record(), rescoring=None)


def _record_of(problem: Problem) -> dict[str, Any]:
    return {
        "name": problem.name,
        "location": location_of(problem),
        "description": problem.description,
        "direction": problem.direction,
        "objectives": dict(problem.objectives),
        "filename": problem.filename,
        "best_known": problem.best_known,
    }


async def _scored_seed(source: str, problem: Problem, triage: Triage, verbatim: bool) -> tuple[str, str, Evaluation]:
    result = await triage.on_a_sound_machine(source)
    if result.outcome is Outcome.EVALUATOR_ERROR:
        raise InputError(f"The evaluator failed on the seed:\n{result.feedback}")
    if result.outcome is not Outcome.OK:
        raise InputError(
            f"The seed must score before a run can start, and its outcome is {result.outcome}:\n{result.feedback}"
        )
    try:
        return source, fingerprint(source, problem.filename, verbatim=verbatim), result
    except SyntaxError as error:
        raise InputError(f"The seed is not valid Python: {error}") from None
