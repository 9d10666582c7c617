"""The figures of a comparison, from those of its runs that have finished."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skerry.compare.layout import read_plan, run_folder
from skerry.compare.measures import is_finished, measure
from skerry.compare.pooled import pairs_of, pool
from skerry.compare.statistics import estimate, paired
from skerry.evolve.store import summaries
from skerry.evolve.store.reader import reading
from skerry.evolve.types import Direction

_MEASURES = ("best", "holdout", "best_at_equal_time")
_OF_A_RUN = ("direction", "samples", "best", "holdout", "behaviours", "seconds")


def summarise(folder: Path) -> dict[str, Any]:
    """What `skerry compare --json` prints. Only a pooled comparison has the key "problems"."""
    plan = read_plan(folder)
    if not plan["problems"]:
        return _of_one_problem(folder, plan)
    runs = [
        {"problem": problem, "arm": arm, "seed": seed, **measure(run_folder(folder / problem, arm, seed))}
        for problem in plan["problems"]
        for seed in _finished_seeds(folder / problem, plan)
        for arm in plan["order"]
    ]
    return pool(runs, plan["order"])


def _finished_seeds(folder: Path, plan: Mapping[str, Any]) -> list[int]:
    """While a comparison goes on, a seed counts once all its arms have finished."""
    return [seed for seed in plan["seeds"] if all(is_finished(run_folder(folder, arm, seed)) for arm in plan["order"])]


def _of_one_problem(folder: Path, plan: Mapping[str, Any]) -> dict[str, Any]:
    """Compute each arm's medians, the differences between arms paired by seed, and a row for every run."""
    rows = [row for seed in _finished_seeds(folder, plan) for row in _runs_of(folder, plan["order"], seed)]
    if not rows:
        return {"direction": None, "arms": [], "differences": [], "runs": []}
    runs = pd.DataFrame(rows).astype(dict.fromkeys(_MEASURES, float))
    direction = Direction(runs.pop("direction").iloc[0])
    measures = [name for name in _MEASURES if runs[name].notna().any()]
    arms = [
        {"arm": arm, "behaviours": its["behaviours"].median(), "seconds": its["seconds"].median()}
        | {name: estimate(its[name].dropna().to_numpy(float), np.median) for name in measures}
        for arm, its in runs.groupby("arm", sort=False)
    ]
    by_seed = runs.pivot(index="seed", columns="arm")
    differences = [
        {"arm": arm, "against": base, "measure": name}
        | paired([direction.fitness(gap) for gap in (by_seed[name][arm] - by_seed[name][base]).dropna()])
        for base, arm in pairs_of(plan["order"])
        for name in measures
    ]
    records = runs.astype(object).where(runs.notna(), None).to_dict("records")
    return {"direction": direction.value, "arms": arms, "differences": differences, "runs": records}


def _runs_of(folder: Path, arms: Sequence[str], seed: int) -> list[dict[str, Any]]:
    """Measure each arm's run with this seed. The best score at equal time is taken when the quickest arm ended."""
    measured = {arm: measure(run_folder(folder, arm, seed)) for arm in arms}
    rows: list[dict[str, Any]] = [
        {"arm": arm, "seed": seed} | {key: run[key] for key in _OF_A_RUN} for arm, run in measured.items()
    ]
    quickest = min(row["seconds"] for row in rows)
    for row in rows:
        with reading(run_folder(folder, row["arm"], seed)) as run:
            row["best_at_equal_time"] = summaries.best_score_within(run, quickest)
    return rows
