"""One finished run, reduced to the few numbers that a comparison needs."""

from pathlib import Path
from typing import Any

from skerry.evolve.store import summaries
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.reader import reading, stored_record


def is_finished(folder: Path) -> bool:
    """Whether the folder holds a run that has come to a stop. One that the shared cap cut short had less budget."""
    return stored_record(folder).stopped not in (None, "cost") and not is_locked(folder)


def measure(folder: Path) -> dict[str, Any]:
    """A run as JSON data. Each of its `records` is the attempt, the CPU seconds and the score of a new best."""
    with reading(folder) as run:
        seed, best = run.seed(), next(iter(run.best(1)), None)
        return {
            "direction": run.record.problem.direction,
            "budget": run.record.settings["samples"],
            "samples": run.samples(),
            "seconds": run.seconds(),
            "cpu_seconds": run.cpu_seconds(),
            "behaviours": summaries.behaviour_count(run),
            "start": seed.score if seed else None,
            "start_holdout": run.holdout(seed.id) if seed else None,
            "best": best.score if best else None,
            "holdout": run.holdout(best.id) if best else None,
            "records": [[id, summaries.cpu_seconds_at(run, id), score] for id, score in summaries.records(run)],
        }
