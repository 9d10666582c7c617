"""Everything that the page shows of one run, as plain data."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from skerry.evolve.config.loading import validate
from skerry.evolve.errors import SkerryError
from skerry.evolve.search.pareto import pareto_front
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Program, total_usage
from skerry.exporting import pool_of
from skerry.islands.archipelago import Archipelago
from skerry.report.attempts import telling_attempts
from skerry.results import Run

T = TypeVar("T")
_MAX_POINTS, _MAX_MOVES, _MAX_STEPS, _MAX_ERRORS, _MAX_DRAWING_CHARACTERS = 1000, 300, 200, 8, 500_000
_drawings: dict[tuple[Path, int], str | None] = {}


def story_of(folder: Path, *, most_attempts: int, most_bytes: int) -> dict[str, Any]:
    status = Run.open(folder).status()
    with reading(folder) as run:
        (best,), problem, updates = run.best(1), run.meta("problem"), _updates(run)
        ancestry, records = run.lineage(best.id), records_of(run)
        line = {step["id"] for step in ancestry}
        shown = ancestry[:1] + ancestry[1:][-_MAX_STEPS:]
        front = pareto_front(run.programs(), problem["objectives"]) if problem["objectives"] else []
        first = [best.id, 0, *(step["id"] for step in reversed(shown)), *(id for id, _ in reversed(records))]
        attempts = telling_attempts(run, first + [one.id for one in front], most=most_attempts, most_bytes=most_bytes)
        moves = [dict(move) for move in run.query("SELECT * FROM moves")]
        kept_moves = evenly([move for move in moves if move["program"] in line], _MAX_MOVES // 2)
        kept_moves += evenly([move for move in moves if move["program"] not in line], _MAX_MOVES // 2)
        total = run.value("SELECT count(*) FROM attempts")
        counts = {
            "attempts": (len(attempts), total),
            "adapter updates": (min(len(updates), _MAX_POINTS), len(updates)),
            "migrations": (len(kept_moves), len(moves)),
            "steps of the ancestry": (len(shown), len(ancestry)),
            "records": (min(len(records), _MAX_POINTS), len(records)),
        }
        return {
            "status": status,
            "description": problem["description"][:2000],
            "last": run.value("SELECT max(id) FROM attempts"),
            "records": evenly(records, _MAX_POINTS),
            "attempts": attempts,
            "ancestry": shown,
            "moves": kept_moves,
            "updates": evenly(updates, _MAX_POINTS),
            "rollbacks": [update for update in updates if update["note"]][-20:],
            "outcomes": {column: _outcomes_by(run, column) for column in ("operator", "model")},
            "errors": _errors(run),
            "time": {
                "sampling": total_usage(run.usage().values()).seconds,
                "evaluation": run.value("SELECT total(seconds) FROM attempts"),
                "training": sum(update.get("seconds", 0) for update in updates),
            },
            "drawing": _drawing(run, best),
            "grid": _grid(run),
            "front": _front(evenly(front, _MAX_POINTS), problem["objectives"]),
            "thinned": [f"{kept:,} of {of:,} {what}" for what, (kept, of) in counts.items() if kept < of],
        }


def records_of(run: Reader) -> list[tuple[int, float]]:
    """Each new best over all attempts, with the seeds at 0."""
    records: list[tuple[int, float]] = []
    # From the best down, a record is an attempt earlier than every better one.
    for id, fitness in run.query(
        "SELECT id, fitness FROM attempts WHERE fitness IS NOT NULL ORDER BY fitness DESC, id"
    ):
        if not records or max(id, 0) < records[-1][0]:
            records.append((max(id, 0), fitness))
    sign = 1 if run.meta("problem")["direction"] == "maximize" else -1
    return [(id, sign * fitness) for id, fitness in reversed(records)]


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most that many, the first and the last among them."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def _updates(run: Reader) -> list[dict[str, Any]]:
    at = dict(run.query("SELECT version, samples FROM updates"))
    return [{**one.stats, "version": one.version, "at": at[one.version], "note": one.note} for one in run.updates()]


def _outcomes_by(run: Reader, column: str) -> list[list[Any]]:
    sql = f"""SELECT {column}, coalesce(outcome, 'pending'), count(*) FROM attempts JOIN proposals ON number = proposal
        WHERE {column} != '' GROUP BY 1, 2"""
    return [list(row) for row in run.query(sql)]


def _errors(run: Reader) -> list[dict[str, Any]]:
    """Failures by their last line, with numbers masked so that like ones fall together."""
    counts: Counter[tuple[str, str]] = Counter()
    examples = {}
    for id, outcome, feedback in run.query(
        "SELECT id, outcome, feedback FROM attempts WHERE outcome NOT IN ('ok', 'duplicate')"
    ):
        line = (feedback or "").partition("\nOutput:")[0].strip().rpartition("\n")[2]
        kind = outcome, re.sub(r"\b\d[\d.e-]*", "N", line[:160])
        counts[kind] += 1
        examples[kind] = id
    return [
        {"outcome": kind[0], "message": kind[1], "count": count, "example": examples[kind]}
        for kind, count in counts.most_common(_MAX_ERRORS)
    ]


def _drawing(run: Reader, best: Program) -> str | None:
    async def draw(solution: str) -> str | None:
        try:
            async with pool_of(run) as pool:
                return await pool.draw(solution) if pool and "draw" in pool.functions else None
        except SkerryError:  # an evaluator that no longer loads costs the picture, and not the report
            return None

    stored, key = run.meta("drawing"), (run.folder, best.id)
    if stored and stored["id"] == best.id:
        _drawings[key] = stored["svg"]
    elif key not in _drawings:
        _drawings[key] = run_to_end(draw(solution)) if (solution := run.solution(best.id)) else None
    drawing = _drawings[key]
    return drawing if drawing and len(drawing) <= _MAX_DRAWING_CHARACTERS else None


def _grid(run: Reader) -> dict[str, Any] | None:
    """The best program of each cell on any island, over the grid's first two axes."""
    islands = (run.meta("settings") or {}).get("islands", {})
    if islands.get("niches") != "grid":
        return None
    population = Archipelago(validate({"islands": islands | {"selection": "uniform"}}))
    try:
        for program in run.programs():
            population.admit(program)
    except SkerryError:
        return None
    placed = sorted(
        (item for island in population.islands for item in island.cells().items()), key=lambda item: item[1].fitness
    )
    cells = {(*cell, 0)[:2]: program for cell, program in placed if isinstance(cell, tuple)}
    listed = [{"x": x, "y": y, "id": program.id, "score": program.score} for (x, y), program in cells.items()]
    return {"axes": [*islands["features"], ""][:2], "bins": islands["bins"], "cells": listed}


def _front(front: Sequence[Program], objectives: dict[str, str]) -> dict[str, Any] | None:
    if len(objectives) < 2:
        return None
    axes = list(objectives)[:2]
    points = [[one.id, *({**one.metrics, "score": one.score}[name] for name in axes)] for one in front]
    return {"axes": [f"{name} ({objectives[name]})" for name in axes], "points": points}
