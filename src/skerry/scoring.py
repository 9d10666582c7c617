"""Scoring one program or one construction, outside any run."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from skerry.catalog import built_in, built_in_names
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.registry import kind_of
from skerry.evaluators.sandbox.isolation import DANGERS
from skerry.evaluators.scoring.choice import evaluator_for
from skerry.evaluators.scoring.noise import SEEDS_METRIC, mean_over
from skerry.evaluators.scoring.trials import prove_checks
from skerry.evolve.code.replies import apply_source
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.config.servers import stacked
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.judge import open_judge
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import MANIFEST
from skerry.evolve.system.files import read_text
from skerry.evolve.system.waiting import Wait
from skerry.evolve.types import Evaluation
from skerry.program_files import read_program
from skerry.terminal import warn

MAX_SOLUTION_BYTES = 32_000_000


def score_program(
    problem: Problem, path: Path | None, given: Mapping[str, Any], *, holdout: bool = False, start: Path | None = None
) -> Evaluation:
    """Score the program at `path`, or else the seed, in the sandbox. `given` overrides the problem's settings.

    `start` is a JSON file with the construction to start from. It defaults to the NAME.start.json that an export
    leaves beside the program. With `holdout`, the result is the holdout score. An exported program is scored with
    the random seeds of its stored score, unless `given` asks for another number of repeats than the run's.
    """
    settings = validate(stacked(problem.defaults(given), given))
    if not path and problem.seed is None:
        raise InputError(f"{problem.name} has no seed, so name the program to score.")
    source = read_program(path, problem.seeds[0], problem.filename) if path else problem.seeds[0]
    if path and Feature.PATCH in kind_of(problem).supports:
        source = _as_edit(problem, source, path)
    if not start and path and (beside := path.parent / f"{path.stem}.start.json").is_file():
        start = beside
    construction = _read_json(start) if start else None
    seeds = range(settings.noise.repeats)
    if path and (stored := _stored_seeds(path)):
        repeats = stored.start or len(stored)  # The seeds of a confirmation follow those of the repeats.
        if repeats == len(seeds) or "repeats" not in merge(given).get("noise", {}):
            seeds = stored

    async def score() -> Evaluation:
        async with LocalPool(problem, settings, quiet=False) as pool, AsyncExitStack() as stack:
            if "llm" in pool.functions:
                costs = CostTracker({}, lambda *_: None, settings.stop.cap)
                pool.judge = await open_judge(settings, None, costs, stack, say=warn)
            if holdout:
                if "holdout" not in pool.functions:
                    raise InputError(f"The evaluator of {problem.name} has no `holdout` function.")
                return await pool.holdout(source, start=construction)
            if problem.is_timed:
                result = await evaluator_for(problem, settings, pool, wait=say_once(warn)).evaluate(
                    source, start=construction
                )
            else:
                result = await mean_over(seeds, pool, source, construction)
            if not path and result.score is not None and (warning := await prove_checks(pool)):
                warn(warning)
            return result

    return asyncio.run(score())


def score_solution(problem: Problem, path: Path, given: Mapping[str, Any]) -> Evaluation:
    """Score the construction in a JSON file with the evaluator's `verify` function, without running a program."""
    settings, solution = validate(stacked(problem.defaults(given), given)), _read_json(path)

    async def score() -> Evaluation:
        async with LocalPool(problem, settings, quiet=False, refuses_early=False) as pool:
            if "verify" not in pool.functions:
                raise InputError(f"The evaluator of {problem.name} has no `verify` function. Try `skerry eval`.")
            return await pool.verify(solution)

    return asyncio.run(score())


def score_built_in_seeds() -> list[tuple[Problem, Evaluation]]:
    """Evaluate the first seed of every built-in problem, in parallel, and return the results in name order."""

    async def score(name: str, slots: asyncio.Semaphore) -> tuple[Problem, Evaluation]:
        problem = built_in(name)
        settings = validate(problem.settings)
        async with slots, LocalPool(problem, settings, waived=DANGERS) as pool:  # No model wrote these seeds.
            return problem, await evaluator_for(problem, settings, pool).evaluate(problem.seeds[0])

    async def score_all() -> list[tuple[Problem, Evaluation]]:
        slots = asyncio.Semaphore(usable_cores())
        return await asyncio.gather(*(score(name, slots) for name in built_in_names()))

    return asyncio.run(score_all())


def _as_edit(problem: Problem, source: str, path: Path) -> str:
    """A repository's own files have no markers, so the parts that may change are found by the text around them."""
    try:
        return apply_source(problem.seeds[0], source, main=problem.filename)
    except NoEdit as error:
        raise InputError(f"{path} is not an edit of what `edit` names: {error}.") from None


def say_once(say: Callable[[str], None]) -> Wait:
    """A command without a progress line says what it waits for when the wait begins."""
    topics = set()

    def wait(topic: str, reason: str) -> None:
        if reason and topic not in topics:
            topics.add(topic)
            say(f"waiting: {reason}")

    return wait


def _stored_seeds(path: Path) -> range | None:
    """Find the random seeds behind an exported program's score in the manifest beside it, if there is one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        for entry in json.loads((path.parent / MANIFEST).read_bytes())["programs"]:
            if entry["file"] == path.name:
                first, last = entry["metrics"][SEEDS_METRIC]
                return range(first, last + 1)
    return None


def _read_json(path: Path) -> str:
    text = read_text(path, MAX_SOLUTION_BYTES)
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    return text
