"""Before the first sample: scoring the seeds, proving that the stored scores still hold, or scoring them again."""

import itertools
import math
from collections import deque
from typing import Any

from skerry.catalog import location_of
from skerry.engine import identity
from skerry.engine.job import Job
from skerry.engine.stored_problem import keep_copy
from skerry.evaluators.pools.base import Pool
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.failures import Triage
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.schema import EXPORT, PROBLEM
from skerry.evolve.store.summaries import source_of
from skerry.evolve.store.writer import Store
from skerry.evolve.system.tasks import task_group
from skerry.evolve.types import Evaluation, Outcome

Seeds = list[tuple[str, str, Evaluation]]


async def begin(job: Job, store: Store, pool: Pool, evaluator: Evaluator, observer: Observer) -> None:
    """Store the problem and its seeds' scores, or check that it is the one whose scores are stored."""
    problem, stored = job.problem, store.meta("problem")
    record = _record_of(problem)
    if stored and problem.folder == store.folder.resolve() / PROBLEM:
        record |= {key: stored[key] for key in ("name", "location")}
        observer.say(f"The problem is no longer in {stored['location']}, so the run's copy is used: {problem.folder}")
    if stored and store.has_attempts() and not (job.rescore or _rescoring_is_unfinished(job, store)):
        if changed := identity.changes(problem, job.settings, stored["digest"]):
            raise InputError(
                f"The problem changed since the run in {store.folder} began: {', '.join(changed)}.\n"
                "Add --rescore to score the stored programs again and go on, or undo the change, or start a new run."
            )
        store.set_meta(problem=stored | record, rescoring=None)
    else:
        sources = [] if problem.seed is None else problem.seeds
        triage = Triage(evaluator, observer, next(iter(sources), None))
        seeds = [await _scored_seed(source, problem, triage, "source" in pool.functions) for source in sources]
        record["digest"] = identity.digest(problem, job.settings, await pool.files_read())
        if store.has_attempts():
            await _rescore(store, record, seeds, triage, pool.size, observer)
        else:
            store.begin(record, seeds)
    if job.settings.islands.selection == "cases" and any(not best.cases for best in store.best(1)):
        observer.say("The best program has no table of `cases`. Without any, parents are drawn by their score alone.")
    keep_copy(problem, store.folder)


async def note_files_read(job: Job, store: Store, pool: Pool) -> None:
    """Without a seed, the digest was made before any evaluation, so it lacks the data files that one reads."""
    if job.problem.seed is None:
        digest, record = identity.digest(job.problem, job.settings, await pool.files_read()), store.meta("problem")
        store.set_meta(problem=record | {"digest": digest | record["digest"]})


def _rescoring_is_unfinished(job: Job, store: Store) -> bool:
    digest = store.meta("rescoring")
    return bool(digest) and not identity.changes(job.problem, job.settings, digest)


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


async def _rescore(
    store: Store, record: dict[str, Any], seeds: Seeds, evaluator: Evaluator, workers: int, observer: Observer
) -> None:
    """The old results stand until every new one is in. Each program starts from what it first started from."""
    waiting, direction = deque(store.begin_rescoring(record["digest"])), store.direction
    observer.say(f"Scoring {len(waiting):,} stored programs again.")
    best = max((direction.fitness(result.score or 0) for *_, result in seeds), default=-math.inf)

    async def score(id: int) -> None:
        nonlocal best
        result = await evaluator.evaluate(source_of(store, id) or "", start=store.start(id), record=best)
        store.add_rescored(id, result)
        best = best if result.score is None else max(best, direction.fitness(result.score))

    async def work() -> None:
        while waiting:
            await score(waiting.popleft())

    # Without a seed, the former best goes first, as the likeliest to prove that the evaluator works.
    for former in () if seeds else store.best(1):
        if former.id in waiting:
            waiting.remove(former.id)
            await score(former.id)
    async with task_group() as tasks:
        for _ in range(workers):
            tasks.create_task(work())
    if (export := store.folder / EXPORT).exists():
        names = (export.with_name(f"{EXPORT}-before-rescore-{number}") for number in itertools.count(1))
        observer.say(f"The earlier export is now {export.rename(next(name for name in names if not name.exists()))}.")
    store.finish_rescoring(record, seeds)
