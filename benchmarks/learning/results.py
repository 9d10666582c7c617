"""A study's finished runs, one line of JSON each, from which it goes on after an interruption on any machine."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from skerry.compare.measures import measure
from skerry.compare.running import PlannedRun, run_all
from skerry.evolve.store.reader import reading

Row = dict[str, Any]
Key = tuple[str, str, int]  # A run is known by its problem, its arm and its seed.


class Results:
    """The file of results. A run whose line is there is never run again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        self.rows: dict[Key, Row] = {(row["problem"], row["arm"], row["seed"]): row for row in rows}

    def complete(self, planned: Mapping[Key, PlannedRun], jobs: int) -> None:
        """Run what the file lacks, and add each run to it as it finishes."""
        for key in planned.keys() & self.rows.keys():
            if self.rows[key]["settings"] != _digest(planned[key]):
                raise SystemExit(f"{self._path} holds {key} with other settings. Name another file in `results`.")
        missing = {run.folder: key for key, run in planned.items() if key not in self.rows}
        for done, folder in enumerate(run_all([planned[key] for key in missing.values()], jobs), 1):
            key = missing[folder]
            names = dict(zip(("problem", "arm", "seed"), key, strict=True))
            line = json.dumps(names | {"settings": _digest(planned[key])} | _summary(folder), separators=(",", ":"))
            self.rows[key] = json.loads(line, parse_float=lambda text: float(f"{float(text):.7g}"))
            with self._path.open("a") as file:
                print(json.dumps(self.rows[key], separators=(",", ":")), file=file)
            print(f"{done}/{len(missing)}", *key, f"best {self.rows[key]['best']}", flush=True)

    def of(self, keys: Iterable[Key]) -> list[Row]:
        """Those of these runs that have finished."""
        return [self.rows[key] for key in keys if key in self.rows]


def _summary(folder: Path) -> Row:
    """What `skerry compare` measures, with the run's outcomes, its updates and the check of its model."""
    with reading(folder) as run:
        updates = list(run.updates())
        rollbacks = sum(update.rolled_back_to is not None for update in updates)
        row = measure(folder) | {"outcomes": run.outcomes(), "updates": len(updates), "rollbacks": rollbacks}
        if check := run.meta("policy_check"):
            row["check"] = {key: check[key] for key in ("wins", "losses", "ties", "trained", "base", "seconds")}
        return row


def _digest(run: PlannedRun) -> str:
    return hashlib.sha256(json.dumps(run.settings, sort_keys=True).encode()).hexdigest()[:8]
