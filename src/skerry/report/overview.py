"""Everything that the page shows of one run, as plain data."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from skerry.evolve.store import summaries
from skerry.evolve.store.epochs import ENDED
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.store.rejections import rejections
from skerry.evolve.store.reporting import AttemptRow, attempt_rows, identity_of
from skerry.evolve.usage import total_usage
from skerry.report import effort, population, result
from skerry.report.archive import archive_of
from skerry.report.failures import causes_in, failure_kinds
from skerry.report.methods import Methods, objective_of, updates_of
from skerry.report.series import downsample, steady_sample
from skerry.results import Run

_MAX_POINTS, _MAX_RECORDS, _MAX_UPDATES, _MAX_STEPS, _MAX_NOTES = 4000, 10_000, 1000, 200, 20
_POINT_FIELDS = ("id", "operator", "island", "outcome", "score")


def run_overview(folder: Path, *, max_attempts: int, max_bytes: int) -> dict[str, Any]:
    """Collect the data of one run's charts and tables, as of one moment.

    Long series are downsampled, and the key "thinned" says by how much. `max_attempts` and `max_bytes` limit the
    archive of attempts. A live page asks its server for attempts, so it gets no bytes and has no archive.
    """
    status = Run.open(folder).status()
    with reading(folder) as run:
        rows, max_points = attempt_rows(run), min(_MAX_POINTS, max_attempts // 2)
        overview = {"status": status, "last": rows[-1].id if rows else 0, "attempt_count": len(rows)}
        overview |= _progress(run, max_steps=min(_MAX_STEPS, max_attempts // 10))
        overview |= _work(run, rows, status)
        causes = causes_in(rows)
        overview["errors"] = failure_kinds(causes)
        if max_bytes:
            linked = list(_linked_ids(overview))
            archive, held = archive_of(run, rows, causes, linked, max_attempts=max_attempts, max_bytes=max_bytes)
            overview["archive"] = archive._asdict()
            points = downsample([row for row in rows if row.id in held], max_points)
        else:
            points = steady_sample(rows, max_points)
    overview["attempts"] = [{name: getattr(row, name) for name in _POINT_FIELDS} for row in points]
    return overview


def _progress(run: Reader, max_steps: int) -> dict[str, Any]:
    """The best program, the way to it, and the state of the population and of the learner."""
    best, problem, updates = next(iter(run.best(1)), None), run.record.problem, updates_of(run)
    line, records, moves = run.lineage(best.id) if best else [], summaries.records(run), summaries.moves(run)
    kept_moves = population.select_moves(moves, ancestors={step["id"] for step in line})
    counts = {
        "adapter updates": (_MAX_UPDATES, len(updates)),
        "migrations": (len(kept_moves), len(moves)),
        "records": (_MAX_RECORDS, len(records)),
    }
    return {
        "description": problem.description[:2000],
        "scale": _scale(run),
        "identity": _digest([problem.name, identity_of(run)]),
        "result": result.result_of(run, best, root=line[0]["id"]) if best else None,
        "drawing": result.drawing_of(run, best) if best else None,
        "explanation": result.explanation_of(run.folder),
        "ancestry": result.with_diffs(run, line[:1] + line[1:][-max_steps:]),
        "generations": len(line),
        "records": downsample(records, _MAX_RECORDS),
        "moves": kept_moves,
        "grid": population.grid_of(run),
        "front": population.front_of(run),
        "epochs": run.entries(ENDED)[-_MAX_STEPS:],
        "objective": objective_of(run),
        "updates": downsample(updates, _MAX_UPDATES),
        "rollbacks": [update for update in updates if update["note"]][-_MAX_NOTES:],
        "training_seconds": sum(update.get("seconds", 0) for update in updates),
        "thinned": [f"{kept:,} of {of:,} {what}" for what, (kept, of) in counts.items() if kept < of],
    }


def _scale(run: Reader) -> str:
    """Runs may share an axis only if this is equal. An objective that changes between epochs is a run's own."""
    problem, own = run.record.problem, run.folder.resolve() if run.record.epoch.number else None
    scoring = sorted(item for item in problem.digest.items() if item[0] != "seed")
    return _digest([problem.name, problem.direction, scoring, own])


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]


def _work(run: Reader, rows: Sequence[AttemptRow], status: Mapping[str, Any]) -> dict[str, Any]:
    """What was tried and what it cost."""
    methods = Methods(run, rows)
    return {
        "operators": effort.operators_of(rows, status),
        "models": effort.models_of(run, rows, status),
        "sampling_seconds": total_usage(run.usage().values()).seconds,
        "evaluation_seconds": summaries.evaluation_seconds(run),
        "waits": effort.waits_of(run),
        "steering": effort.steering_of(run, rows),
        "rejections": rejections(run),
        "plans": methods.plans(),
        "strategies": methods.strategies(),
        "ideas": methods.ideas(),
        "sessions": methods.sessions(),
        "notes": methods.notes(),
    }


def _linked_ids(overview: Mapping[str, Any]) -> Iterator[int]:
    """Yield the attempts that the page's sections link to, the likeliest to be opened first."""
    if best := overview["result"]:
        yield from (best["id"], best["root"], (best["baseline"] or best)["id"])
    if winner := (overview["explanation"] or {}).get("winner"):
        yield winner["id"]
    yield from (rejection["id"] for rejection in overview["rejections"])
    yield from (parent["id"] for parent in (overview["status"]["policy_check"] or {}).get("parents", ()))
    yield from (error["example"] for error in overview["errors"])
    yield from (step["id"] for step in reversed(overview["ancestry"]))
    yield from (added["id"] for added in overview["steering"]["added"])
    yield from (overview["objective"] or {}).get("opponents", ())
    yield from (epoch["best"] for epoch in overview["epochs"])
    yield from (session["last"] for session in reversed(overview["sessions"]))
    for name in ("sessions", "plans", "ideas"):
        yield from (item["best"]["id"] for item in overview[name] if item["best"])
    yield from (cell["id"] for cell in (overview["grid"] or {}).get("cells", ()))
    yield from (point[0] for point in (overview["front"] or {}).get("points", ()))
    yield from (id for id, _ in reversed(overview["records"][-_MAX_STEPS:]))
