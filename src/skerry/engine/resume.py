"""Before the first sample: scoring the seeds, proving that the stored scores still hold, or scoring them again."""

from dataclasses import replace

from skerry.catalog import location_of
from skerry.engine.identity import remedy
from skerry.engine.job import Job
from skerry.engine.pools import WatchedPool
from skerry.engine.rescoring import Rescoring
from skerry.engine.stored_problem import keep_copy
from skerry.engine.stored_settings import as_json, describe_changes, record_of
from skerry.evaluators.pools.base import Pool
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import with_preset
from skerry.evolve.config.plugins import name_of
from skerry.evolve.errors import InputError, listed
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.record import ProblemRecord
from skerry.evolve.store.schema import PROBLEM
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Evaluation, Outcome


async def score_or_resume(job: Job, store: Store, pool: Pool, evaluator: Evaluator, observer: Observer) -> None:
    """Store the problem and its seeds' scores, or check that it is the one whose scores are stored."""
    assert isinstance(pool, WatchedPool)
    problem, record = job.problem, _record_of(job.problem)
    stored = store.record.problem if store.record.has_problem else None
    if stored and problem.folder == store.folder.resolve() / PROBLEM:
        record = replace(record, name=stored.name, location=stored.location)
        observer.say(f"The problem is no longer in {stored.location}, so the run's copy is used: {problem.folder}")
    unfinished = store.record.rescoring or {}
    goes_on = bool(unfinished) and not pool.identity.changes_since(store, unfinished)
    if stored and store.has_attempts() and not (job.rescore or goes_on):
        _go_on(store, pool, replace(record, digest=stored.digest))
    else:
        if goes_on:
            pool.identity.continue_from(unfinished)
        sources = [] if problem.seed is None else problem.seeds
        retrying = RetryingEvaluator(evaluator, observer, next(iter(sources), None))
        seeds = [await _scored_seed(source, problem, retrying, "source" in pool.functions) for source in sources]
        record = replace(record, digest=pool.identity.summary())
        if store.has_attempts():
            await Rescoring(store, pool, record, seeds, observer).run(retrying, goes_on=goes_on)
        else:
            with store.transaction():
                store.begin(record, seeds)
                store.record.identity = pool.record()
    pool.on_news = lambda: setattr(store.record, "identity", pool.record())
    if job.settings.islands.selection == "cases" and any(not best.cases for best in store.best(1)):
        observer.say("The best program has no table of `cases`. Without any, parents are drawn by their score alone.")
    keep_copy(problem, store.folder)


def store_settings(job: Job, store: Store, observer: Observer, ensemble: Ensemble | None = None) -> None:
    """Store the settings, and tell the user of each change. A model that cannot be opened never gets this far."""
    record, before, model = store.record, store.record.settings, {}
    settings = ensemble.settings if ensemble else with_preset(job.settings, before.get("preset", "auto"))
    if ensemble:  # The run keeps to its model, even if another becomes the default or the server's only one.
        model["model"] = ensemble.models[0].name if ensemble.models else NO_MODEL
    after, functions = as_json(settings.model_dump()) | model, list(map(name_of, job.operators))
    if store.has_attempts():
        for line in describe_changes({**before, "operators": record.operators}, after | {"operators": functions}):
            observer.say(line)
    with store.transaction():
        record.settings, record.given, record.operators = after, record_of(job.problem, job.given | model), functions


async def note_files_read(job: Job, store: Store, pool: Pool) -> None:
    """Without a seed, the summary by which reports tell problems apart was made before any data was read."""
    assert isinstance(pool, WatchedPool)
    if job.problem.seed is None:
        record = store.record.problem
        store.record.problem = replace(record, digest={**pool.identity.summary(), **record.digest})


def _go_on(store: Store, pool: WatchedPool, record: ProblemRecord) -> None:
    if changed := pool.identity.changes_since(store):
        raise InputError(
            f"The problem changed since the run in {store.folder} began: {listed(changed)}.\n{remedy(changed)}"
        )
    pool.identity.continue_from(stored := store.record.identity)
    pool.is_learning = stored.get("is_learning", True)
    with store.transaction():
        store.record.problem = record
        store.record.identity = pool.record()
        store.record.rescoring = None


def _record_of(problem: Problem) -> ProblemRecord:
    return ProblemRecord(
        problem.name,
        problem.goal,
        problem.filename,
        problem.description,
        location_of(problem),
        dict(problem.objectives),
        problem.best_known,
    )


async def _scored_seed(
    source: str, problem: Problem, retrying: RetryingEvaluator, verbatim: bool
) -> tuple[str, str, Evaluation]:
    result = await retrying.on_a_sound_machine(source)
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
