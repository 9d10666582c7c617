"""A study's finished runs, one line of JSON each, from which it goes on after an interruption on any machine."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from skerry.compare.measures import is_finished, measure
from skerry.compare.running import PlannedRun, run_all
from skerry.dry_run import projected_cost
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.errors import dollars
from skerry.evolve.store.reader import reading

Row = dict[str, Any]
Key = tuple[str, str, int]  # A run is known by its problem, its arm and its seed.


class Results:
    """The file of results. A run whose line is there is never run again."""

    def __init__(self, path: Path, *, may_spend: bool) -> None:
        self._path, self._may_spend = path, may_spend
        rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        self.rows: dict[Key, Row] = {(row["problem"], row["arm"], row["seed"]): row for row in rows}

    def complete(self, planned: Mapping[Key, PlannedRun], jobs: int) -> None:
        """Run what the file lacks, and add each run to it as it finishes."""
        for key in planned.keys() & self.rows.keys():
            if self.rows[key]["settings"] != _digest(planned[key]):
                raise SystemExit(f"{self._path} holds {key} with other settings. Name another file in `results`.")
        missing = {run.folder: key for key, run in planned.items() if key not in self.rows}
        self._project([planned[key] for key in missing.values()])
        for done, folder in enumerate(run_all([planned[key] for key in missing.values()], jobs), 1):
            key = missing[folder]
            if not is_finished(folder):
                print(*key, "was cut short by its cap. Raise stop.cost to go on with it.", flush=True)
                continue
            names = dict(zip(("problem", "arm", "seed"), key, strict=True))
            line = json.dumps(names | {"settings": _digest(planned[key])} | _summary(folder), separators=(",", ":"))
            self.rows[key] = json.loads(line, parse_float=lambda text: float(f"{float(text):.7g}"))
            with self._path.open("a") as file:
                print(json.dumps(self.rows[key], separators=(",", ":")), file=file)
            print(f"{done}/{len(missing)}", *key, f"best {self.rows[key]['best']}", flush=True)

    def of(self, keys: Iterable[Key]) -> list[Row]:
        """Those of these runs that have finished."""
        return [self.rows[key] for key in keys if key in self.rows]

    def _project(self, runs: Sequence[PlannedRun]) -> None:
        """Print what runs on a server would cost, and exit unless the user has agreed to spend it."""
        served = [run for run in runs if validate(run.settings).server and run.settings["model"] != NO_MODEL]
        ranges = [projected_cost(*run) for run in served]
        if high := sum(most for _, most in ranges):
            caps = sum(validate(run.settings).stop.cap or math.inf for run in served)
            print(
                f"Projected cost of {len(served)} runs: {dollars(sum(least for least, _ in ranges))} with short "
                f"replies, to {dollars(high)} with long ones. Their caps add up to {dollars(caps)}.",
                flush=True,
            )
            if not self._may_spend:
                raise SystemExit("Nothing was run. Add --yes to spend that.")


def _summary(folder: Path) -> Row:
    """What `skerry compare` measures, with the run's outcomes, its updates and the check of its model."""
    with reading(folder) as run:
        updates = list(run.updates())
        rollbacks = sum(update.rolled_back_to is not None for update in updates)
        row = measure(folder) | {"outcomes": run.outcomes(), "updates": len(updates), "rollbacks": rollbacks}
        if check := run.record.policy_check:
            row["check"] = {key: check[key] for key in ("wins", "losses", "ties", "trained", "base", "seconds")}
        return row


def _digest(run: PlannedRun) -> str:
    """A higher cap changes no run that has finished."""
    settings = merge(run.settings, {"stop": {"cost": 1}})
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
