"""The figures of a comparison, with intervals from resampling its seeds."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skerry.compare.layout import read_plan, run_folder
from skerry.compare.statistics import estimate, paired
from skerry.evolve.store import summaries
from skerry.evolve.store.reader import reading
from skerry.evolve.types import Direction
from skerry.terminal import table

MEASURES = {"best": "best", "holdout": "holdout", "best_at_equal_time": "best at equal time"}
_MAX_ARMS_PAIRED = 4


def summarise(folder: Path) -> dict[str, Any]:
    """Compute each arm's medians, the differences between arms paired by seed, and a row for every run.

    A few arms are compared in all pairs. When there are many, each is compared with the first.
    """
    plan = read_plan(folder)
    runs = pd.DataFrame(row for seed in plan["seeds"] for row in _runs_of(folder, plan["order"], seed))
    direction = Direction(runs.pop("direction").iloc[0])
    measures = [name for name in MEASURES if runs[name].notna().any()]
    arms = [
        {"arm": arm, "behaviours": rows["behaviours"].median(), "seconds": rows["seconds"].median()}
        | {name: estimate(rows[name].dropna().to_numpy(float), np.median) for name in measures}
        for arm, rows in runs.groupby("arm", sort=False)
    ]
    first, *others = names = plan["order"]
    pairs = combinations(names, 2) if len(names) <= _MAX_ARMS_PAIRED else [(first, other) for other in others]
    by_seed = runs.pivot(index="seed", columns="arm")
    differences = [
        {"arm": arm, "against": base, "measure": name}
        | paired([direction.fitness(gap) for gap in (by_seed[name][arm] - by_seed[name][base]).dropna()])
        for base, arm in pairs
        for name in measures
    ]
    rows = runs.astype(object).where(runs.notna(), None).to_dict("records")
    return {"direction": direction.value, "arms": arms, "differences": differences, "runs": rows}


def describe(summary: dict[str, Any]) -> str:
    """Format the result of `summarise` as tables for a terminal."""
    measures = [name for name in MEASURES if name in summary["arms"][0]]
    arms = [
        [arm["arm"], *(_interval(arm[name]) for name in measures), f"{arm['behaviours']:g}", f"{arm['seconds']:.0f}"]
        for arm in summary["arms"]
    ]
    differences = [
        [
            f"{row['arm']} against {row['against']}",
            MEASURES[row["measure"]],
            f"{row['wins']}-{row['ties']}-{row['losses']}",
            _interval(row["gain"]),
            row["verdict"],
        ]
        for row in summary["differences"]
    ]
    parts = [
        f"Medians over seeds, with 95% bootstrap intervals. The problem is to {summary['direction']}.",
        table([["arm", *(MEASURES[name] for name in measures), "behaviours", "seconds"], *arms]),
        table([["paired by seed", "measure", "won-tied-lost", "mean gain", "verdict"], *differences]),
    ]
    unscored = Counter(run["arm"] for run in summary["runs"] if run["best"] is None)
    notes = [
        f"Nothing scored in {count} of the runs of {arm}. Its scores and pairs leave them out, which flatters it."
        for arm, count in unscored.items()
    ]
    return "\n\n".join([*(parts if differences else parts[:2]), *notes])


def _runs_of(folder: Path, arms: Sequence[str], seed: int) -> list[dict[str, Any]]:
    """Measure each arm's run with this seed. The best score at equal time is taken when the quickest arm ended."""
    rows = []
    for arm in arms:
        with reading(run_folder(folder, arm, seed)) as run:
            best = next(iter(run.best(1)), None)
            rows.append(
                {
                    "arm": arm,
                    "seed": seed,
                    "direction": run.meta("problem")["direction"],
                    "samples": run.samples(),
                    "best": best.score if best else np.nan,
                    "holdout": np.nan if not best or (holdout := run.holdout(best.id)) is None else holdout,
                    "behaviours": summaries.behaviour_count(run),
                    "seconds": run.seconds(),
                }
            )
    quickest = min(row["seconds"] for row in rows)
    for row in rows:
        with reading(run_folder(folder, row["arm"], seed)) as run:
            score = summaries.best_score_within(run, quickest)
            row["best_at_equal_time"] = np.nan if score is None else score
    return rows


def _interval(estimate: dict[str, float] | None) -> str:
    return "{value:.4g} [{low:.4g}, {high:.4g}]".format(**estimate) if estimate else "-"
