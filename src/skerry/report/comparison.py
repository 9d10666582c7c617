"""What the page shows of several runs together: a comparison's figures, and the curves that may share an axis."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from statistics import median
from typing import Any

from skerry.compare.layout import read_plan
from skerry.evolve.store.schema import COMPARISON
from skerry.report.runs import distinct, labelled_runs, stamp
from skerry.report.series import downsample

_MAX_STEPS = 10_000
Overview = Mapping[str, Any]


def comparisons_in(folders: Sequence[Path]) -> list[dict[str, Any]]:
    """Give the paragraphs and tables that `skerry compare` prints for each comparison, and any pooled curves."""
    return [
        _figures(folder, (repr(read_plan(folder)), *(stamp(run.folder) for run in labelled_runs([folder]))))
        for folder in distinct(folders)
        if (folder / COMPARISON).is_file()
    ]


@lru_cache(16)
def _figures(folder: Path, stamps: object) -> dict[str, Any]:
    """The bootstrap takes seconds, so a live page repeats it only when a run has begun or ended."""
    from skerry.compare.summary import summarise  # This imports pandas, which a report of one run never needs.
    from skerry.compare.text import blocks

    summary = summarise(folder)
    pooled = summary["arms"] if "problems" in summary else []
    return {
        "name": folder.resolve().name,
        "blocks": blocks(summary),
        "pooled": [{name: arm[name] for name in ("arm", "over_samples", "over_cpu_time")} for arm in pooled],
    }


def curves_of(runs: Sequence[Overview]) -> list[dict[str, Any]]:
    """Group the runs whose scores can be compared, and give the arms of each group."""
    groups: defaultdict[str, defaultdict[str, list[Overview]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.get("records"):
            groups[run["scale"]][run["arm"]].append(run)
    return [{"scale": scale, "arms": [_arm(name, its) for name, its in arms.items()]} for scale, arms in groups.items()]


def _arm(name: str, runs: Sequence[Overview]) -> dict[str, Any]:
    """An arm's median takes in only its finished runs, so that a seed that has just begun does not cut it short."""
    finished = [run for run in runs if run["status"]["stopped"] and not run["status"]["running"]]
    counted = finished or [max(runs, key=itemgetter("last"))]
    first = max(run["records"][0][0] for run in counted)  # Without a seed, they all have a score only from here on.
    gains = sorted({id for run in counted for id, _ in run["records"] if id >= first})
    return {
        "arm": name,
        "runs": [run["label"] for run in runs],
        "counted": [run["label"] for run in counted],
        "steps": [(id, median(_best_at(run, id) for run in counted)) for id in downsample(gains, _MAX_STEPS)],
        "last": max(run["last"] for run in counted),
    }


def _best_at(run: Overview, id: int) -> float:
    return float(run["records"][bisect_right(run["records"], id, key=itemgetter(0)) - 1][1])
