"""Running each arm on each problem with each seed."""

import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from skerry import api
from skerry.compare.arms import MODEL_FREE, can_edit_without_a_model
from skerry.compare.layout import read_plan, run_folder
from skerry.engine.job import make_job
from skerry.engine.needs import check_needs
from skerry.evaluators.pools.local import usable_cores
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError
from skerry.evolve.models.cost import describe_cap
from skerry.evolve.problem import Problem
from skerry.evolve.store.lock import locked
from skerry.evolve.store.reader import stored_record
from skerry.evolve.store.schema import COMPARISON
from skerry.evolve.system.secrets import masked_json
from skerry.results import Run


class PlannedRun(NamedTuple):
    """One run of a comparison."""

    problem: Problem
    folder: Path
    settings: Layer


def run_arms(
    problems: Sequence[Problem],
    folder: Path,
    settings: Mapping[str, Layer],
    seeds: Sequence[int],
    jobs: int,
    say: Callable[[str], None],
) -> None:
    """Run or resume every arm on every problem with every seed. `settings` holds all of each arm's settings."""
    names = [problem.name for problem in problems]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the problems are named {twice[0]}. Give each once, in a folder with its own name.")
    for problem in problems:
        arms = [validate(merge(problem.defaults(layer), layer)) for layer in settings.values()]
        if len({arm.samples for arm in arms}) > 1:
            raise InputError("Arms are compared at an equal budget, so give --samples once and not for one arm.")
        if len({arm.stop.cap for arm in arms}) > 1:
            raise InputError("One cap covers a whole comparison, so give stop.cost once and not for one arm.")
    pooled = len(problems) > 1
    homes = [folder / name for name in names] if pooled else [folder]
    planned = [
        plan_run(problem, home, arm, layer, seed)
        for seed in seeds
        for problem, home in zip(problems, homes, strict=True)
        for arm, layer in settings.items()
    ]
    _check(planned, say)
    with locked(folder):
        _record_plan(folder, settings, seeds, names * pooled)
        for home in homes * pooled:
            _record_plan(home, settings, seeds, [])
        for done, finished in enumerate(run_all(planned, jobs), 1):
            state, name = Run(finished).status(), ", ".join(finished.relative_to(folder).parts)
            best = "no score" if (score := state["best"]["score"]) is None else f"best {score:.6g}"
            cut_short = ", cut short by the cap" if state["stopped"] == "cost" else ""
            say(f"{done}/{len(planned)} {name}: {best} in {state['seconds']:.0f} s{cut_short}")
    if unfinished := sum(stored_record(run.folder).stopped == "cost" for run in planned):
        say(
            f"The cost cap, which covers the whole comparison, cut {unfinished} of its {len(planned)} runs short. "
            "Their seeds are left out of the figures. To go on, repeat the command with a higher stop.cost."
        )


def _check(planned: Sequence[PlannedRun], say: Callable[[str], None]) -> None:
    """Refuse the comparison if any run would be refused, and state its cap if any costs money."""
    caps = []
    for run in planned:
        with _naming_the_arm(run):
            if check_needs(job := make_job(run.problem, run.folder, None, run.settings, rescore=False)):
                caps.append(job.settings.stop.cap)
    if caps:
        say(f"{describe_cap(caps[0])} It holds for all the runs together.")


def plan_run(problem: Problem, home: Path, arm: str, layer: Layer, seed: int) -> PlannedRun:
    """An arm's run with one seed. With an adapter for each seed, the verdict does not hang on one adapter's luck."""
    adapter = {"adapter": str(layer["adapter"]).replace("{seed}", str(seed))} if layer.get("adapter") else {}
    # Where there is nothing to edit, the seed is all that this arm can reach.
    idle = {"samples": 0} if arm == MODEL_FREE and not can_edit_without_a_model(problem) else {}
    return PlannedRun(problem, run_folder(home, arm, seed), merge(layer, adapter, idle, {"seed": seed}))


def run_all(planned: Sequence[PlannedRun], jobs: int) -> Iterator[Path]:
    """Run or resume these, `jobs` at a time, and yield each one's folder when it has finished."""
    workers = {"workers": max(1, usable_cores() // jobs)} if jobs > 1 else {}
    work = [delayed(_run_one)(run._replace(settings=merge(workers, run.settings)), os.getpid()) for run in planned]
    # joblib renews a worker whose memory grew, as it does with a model, and then warns of a leak.
    warnings.filterwarnings("ignore", "A worker stopped", UserWarning, "joblib")
    yield from Parallel(jobs, return_as="generator_unordered", batch_size=1)(work)


def _record_plan(folder: Path, settings: Mapping[str, Layer], seeds: Sequence[int], problems: Sequence[str]) -> None:
    """More samples, seeds, arms or pooled problems extend a comparison. Other changes would mix two experiments."""
    earlier: dict[str, Any] = (
        read_plan(folder) if (folder / COMPARISON).exists() else {"arms": {}, "problems": problems}
    )
    if bool(earlier["problems"]) != bool(problems):
        holds = "several problems" if earlier["problems"] else "one problem"
        raise InputError(f"{folder} holds a comparison on {holds}. Name as many, or choose another --out.")
    free = ("samples", "workers", "concurrency", "stop", "api", "api_base")
    arms = {name: {key: value for key, value in layer.items() if key not in free} for name, layer in settings.items()}
    arms = json.loads(masked_json(json.dumps(arms, default=str)))
    for name in arms:
        exports = (export for pattern in ("", "*/") for export in folder.glob(f"{pattern}{name}/seed-*/export"))
        if earlier["arms"].get(name, arms[name]) != arms[name] and any(exports):
            raise InputError(f"The arm {name} in {folder} ran with other settings. Rename it, or choose another --out.")
    plan = {"arms": earlier["arms"] | arms, "order": list(arms), "seeds": list(seeds), "problems": list(problems)}
    folder.mkdir(exist_ok=True)
    draft = folder / f"{COMPARISON}.draft"
    draft.write_text(json.dumps(plan, indent=2))
    draft.replace(folder / COMPARISON)


def _run_one(run: PlannedRun, coordinator: int) -> Path:
    if os.getpid() != coordinator:
        threading.Thread(target=_end_with, args=[coordinator], daemon=True).start()
    with _naming_the_arm(run):
        api.run(run.problem, run.folder, quiet=True, **run.settings)
    return run.folder


@contextmanager
def _naming_the_arm(run: PlannedRun) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The arm {run.folder.parent.name} cannot run on {run.problem.name}. {error}") from error


def _end_with(coordinator: int) -> None:
    while os.getppid() == coordinator:
        time.sleep(0.5)
    os._exit(1)
