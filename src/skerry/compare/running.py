"""Running each arm on each problem with each seed."""

import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from skerry import api
from skerry.compare.arms import MODEL_FREE, can_edit_without_a_model
from skerry.compare.layout import read_plan, run_folder
from skerry.evaluators.pools.local import usable_cores
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.store.lock import locked
from skerry.evolve.store.schema import COMPARISON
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
        if len({validate(merge(problem.defaults(layer), layer)).samples for layer in settings.values()}) > 1:
            raise InputError("Arms are compared at an equal budget, so give --samples once and not for one arm.")
    with locked(folder):
        pooled = len(problems) > 1
        homes = [folder / name for name in names] if pooled else [folder]
        _record_plan(folder, settings, seeds, names * pooled)
        for home in homes * pooled:
            _record_plan(home, settings, seeds, [])
        planned = [
            plan_run(problem, home, arm, layer, seed)
            for seed in seeds
            for problem, home in zip(problems, homes, strict=True)
            for arm, layer in settings.items()
        ]
        for done, finished in enumerate(run_all(planned, jobs), 1):
            state, name = Run(finished).status(), ", ".join(finished.relative_to(folder).parts)
            best = "no score" if (score := state["best"]["score"]) is None else f"best {score:.6g}"
            say(f"{done}/{len(planned)} {name}: {best} in {state['seconds']:.0f} s")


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
    arms = json.loads(json.dumps(arms, default=str))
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
    try:
        api.run(run.problem, run.folder, quiet=True, **run.settings)
    except InputError as error:
        raise InputError(f"The arm {run.folder.parent.name} cannot run on {run.problem.name}. {error}") from error
    return run.folder


def _end_with(coordinator: int) -> None:
    while os.getppid() == coordinator:
        time.sleep(0.5)
    os._exit(1)
