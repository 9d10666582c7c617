"""Before the first sample: the run's settings, and its seeds' scores or the proof that they still hold."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skerry import identity
from skerry.catalog import location_of
from skerry.evaluators.base import Pool
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.loading import Layer, without
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Evaluator
from skerry.evolve.store.reader import reading
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Evaluation, Outcome


def stored_settings(folder: Path, given: Mapping[str, Any]) -> Layer:
    """What a resumed run keeps unless it is told otherwise: its budget, and the model that it began with."""
    try:
        with reading(folder) as run:
            stored = run.meta("settings") or {}
            sampled = run.samples() > 0
    except InputError:
        return {}
    layer = {"samples": stored.get("samples")}
    if sampled and not {"model", "api_base"} & set(given):
        layer |= {name: stored.get(name) for name in ("model", "api_base", "api", "vllm")}
        layer["rl"] = {"enabled": stored["rl"]["enabled"]}
        layer["stop"] = {"cost": stored["stop"]["cost"]}
    return without(layer, given)


async def begin(
    store: Store, problem: Problem, settings: Settings, pool: Pool, evaluator: Evaluator, *, rescore: bool
) -> None:
    """Score and store the seeds, or check that the problem is the one whose scores are stored."""
    record = {
        "name": problem.name,
        "location": location_of(problem),
        "description": problem.description,
        "direction": problem.direction,
        "objectives": dict(problem.objectives),
        "filename": problem.filename,
        "best_known": problem.best_known,
    }
    stored = store.meta("problem")
    if stored and store.samples() and not rescore:
        if changed := identity.changes(problem, settings, stored["digest"]):
            raise InputError(
                f"The problem changed since the run in {store.folder} began: {', '.join(changed)}.\n"
                "Add --rescore to score the stored programs again and go on, or choose another --out."
            )
        store.set_meta(problem=stored | record)
        return
    seeds = [await _scored_seed(source, problem, evaluator) for source in problem.seeds]
    store.begin(record | {"digest": identity.digest(problem, settings, await pool.files_read())}, seeds)


async def _scored_seed(source: str, problem: Problem, evaluator: Evaluator) -> tuple[str, str, Evaluation]:
    result = await evaluator.evaluate(source)
    if result.outcome is Outcome.EVALUATOR_ERROR:
        raise InputError(f"The evaluator failed on the seed:\n{result.feedback}")
    if result.outcome is not Outcome.OK:
        raise InputError(
            f"The seed must score before a run can start, and its outcome is {result.outcome}:\n{result.feedback}"
        )
    try:
        return source, fingerprint(source, problem.filename), result
    except SyntaxError as error:
        raise InputError(f"The seed is not valid Python: {error}") from None
