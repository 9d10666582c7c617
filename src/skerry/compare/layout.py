"""A comparison's folder: its plan, and an ordinary run in ARM/seed-N."""

import json
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.system.files import read_text

PLAN = "comparison.json"


def run_folder(folder: Path, arm: str, seed: int) -> Path:
    return folder / arm / f"seed-{seed}"


def read_plan(folder: Path) -> dict[str, Any]:
    try:
        plan = json.loads(read_text(folder / PLAN))
        return {"arms": dict(plan["arms"]), "order": list(plan["order"]), "seeds": list(plan["seeds"])}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / PLAN} is not the plan of a comparison.") from None


def runs_in(folder: Path) -> dict[str, list[Path]]:
    """The runs that have begun, by arm. A run's own folder is one arm with one run."""
    if not (folder / PLAN).is_file():
        return {folder.resolve().name: [folder]}
    plan = read_plan(folder)
    arms = {arm: [run_folder(folder, arm, seed) for seed in plan["seeds"]] for arm in plan["order"]}
    return {arm: [run for run in runs if (run / DATABASE).is_file()] for arm, runs in arms.items()}
