"""A study's finished runs, one line of JSON each, from which it goes on after an interruption on any machine."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from skerry.compare.measures import measure
from skerry.compare.running import PlannedRun, run_all
from skerry.evolve.store.reader import reading
from skerry.evolve.store.teaching import describe_teaching, teacher_sample_ids

Row = dict[str, Any]
Key = tuple[str, str, int]  # A run is known by its problem, its arm and its seed.
TEACHER_CALLS = 2  # With a teacher, this place in a record holds its calls so far.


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
    """What `skerry compare` measures. With a teacher, each record also holds the teacher's calls up to it."""
    row = measure(folder)
    with reading(folder) as run:
        row["outcomes"] = run.outcomes()
        if teaching := describe_teaching(run):
            calls = teacher_sample_ids(run)
            row["teaching"] = {role: teaching[role] for role in ("teacher", "student")}
            row["records"] = [[id, cpu, bisect_right(calls, id), score] for id, cpu, score in row["records"]]
    return row


def _digest(run: PlannedRun) -> str:
    """An adapter's path differs between machines, so only its presence counts."""
    settings = run.settings | {"adapter": bool(run.settings.get("adapter"))}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
