"""A comparison's folder: its plan, and an ordinary run in ARM/seed-N.

A pooled comparison has a plan that lists its problems, and such a folder for each of them.
"""

import json
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import COMPARISON, DATABASE
from skerry.evolve.system.files import read_text


def run_folder(folder: Path, arm: str, seed: int) -> Path:
    """Return the path at which a comparison keeps the run of one arm with one seed, whether or not it exists."""
    return folder / arm / f"seed-{seed}"


def read_plan(folder: Path) -> dict[str, Any]:
    """Read a comparison's settings for each arm, the order of its arms, its seeds, and the problems that it pools."""
    try:
        plan = json.loads(read_text(folder / COMPARISON))
        lists = {"order": plan["order"], "seeds": plan["seeds"], "problems": plan.get("problems", [])}
        return {"arms": dict(plan["arms"]), **{name: list(values) for name, values in lists.items()}}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / COMPARISON} is not the plan of a comparison.") from None


def runs_in(folder: Path) -> dict[str, list[Path]]:
    """List the runs that have begun, by arm. A single run's folder counts as one arm with one run."""
    if not (folder / COMPARISON).is_file():
        return {folder.resolve().name: [folder]}
    plan = read_plan(folder)
    homes = [folder / problem for problem in plan["problems"]] or [folder]
    arms = {arm: [run_folder(home, arm, seed) for home in homes for seed in plan["seeds"]] for arm in plan["order"]}
    return {arm: [run for run in runs if (run / DATABASE).is_file()] for arm, runs in arms.items()}
