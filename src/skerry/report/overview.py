"""Everything that the page shows of one run, as plain data."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from skerry.evolve.config.loading import validate
from skerry.evolve.errors import SkerryError
from skerry.evolve.search.pareto import pareto_front
from skerry.evolve.store import summaries
from skerry.evolve.store.epochs import ENDED
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Program, total_usage
from skerry.exporting import pool_of
from skerry.islands.archipelago import Archipelago
from skerry.report.attempts import select_attempts
from skerry.results import Run

T = TypeVar("T")
_MAX_POINTS, _MAX_MOVES, _MAX_STEPS, _MAX_ERRORS, _MAX_DRAWING_CHARACTERS = 1000, 300, 200, 8, 500_000
_drawings: dict[tuple[Path, int], str | None] = {}


def run_overview(folder: Path, *, max_attempts: int, max_bytes: int) -> dict[str, Any]:
    """Collect the data of one run's charts and tables, as of one moment.

    Long series are downsampled, and the key "thinned" says by how much. `max_attempts` and `max_bytes` limit the
    attempts that are included in full.
    """
    status = Run.open(folder).status()
    with reading(folder) as run:
        best, problem, updates = next(iter(run.best(1)), None), run.meta("problem"), _updates(run)
        ancestry, records, moves = run.lineage(best.id) if best else [], summaries.records(run), summaries.moves(run)
        shown = ancestry[:1] + ancestry[1:][-_MAX_STEPS:]
        front = pareto_front(run.programs(), problem["objectives"]) if problem["objectives"] else []
        first = [
            *([best.id] if best else []),
            0,
            *(step["id"] for step in reversed(shown)),
            *(id for id, _ in reversed(records)),
        ]
        first += [program.id for program in front]
        attempts = select_attempts(run, first, max_count=max_attempts, max_bytes=max_bytes)
        kept_moves = _select_moves(moves, ancestors={step["id"] for step in ancestry})
        counts = {
            "attempts": (len(attempts), summaries.attempt_count(run)),
            "adapter updates": (min(len(updates), _MAX_POINTS), len(updates)),
            "migrations": (len(kept_moves), len(moves)),
            "steps of the ancestry": (len(shown), len(ancestry)),
            "records": (min(len(records), _MAX_POINTS), len(records)),
        }
        return {
            "status": status,
            "description": problem["description"][:2000],
            "last": summaries.attempt_ids(run).stop - 1,
            "records": _downsample(records, _MAX_POINTS),
            "attempts": attempts,
            "ancestry": shown,
            "moves": kept_moves,
            "epochs": run.entries(ENDED)[-_MAX_STEPS:],
            "updates": _downsample(updates, _MAX_POINTS),
            "rollbacks": [update for update in updates if update["note"]][-20:],
            "outcomes": {
                "operator": summaries.outcome_counts(run, "operator"),
                "model": summaries.outcome_counts(run, "model"),
            },
            "errors": _errors(run),
            "time": {
                "sampling": total_usage(run.usage().values()).seconds,
                "evaluation": summaries.evaluation_seconds(run),
                "training": sum(update.get("seconds", 0) for update in updates),
            },
            "drawing": _drawing(run, best) if best else None,
            "grid": _grid(run),
            "front": _front(_downsample(front, _MAX_POINTS), problem["objectives"]),
            "thinned": [f"{kept:,} of {of:,} {what}" for what, (kept, of) in counts.items() if kept < of],
        }


def _downsample(items: Sequence[T], max_count: int) -> list[T]:
    """Keep at most `max_count` evenly spaced items, including the first and the last."""
    if len(items) <= max_count:
        return list(items)
    return [items[index * (len(items) - 1) // (max_count - 1)] for index in range(max_count)]


def _select_moves(moves: Sequence[dict[str, Any]], ancestors: set[int]) -> list[dict[str, Any]]:
    """Reserve half of the chart's migrations for the best program's ancestors, and half for all other programs."""
    of_ancestors = [move for move in moves if move["program"] in ancestors]
    of_others = [move for move in moves if move["program"] not in ancestors]
    return _downsample(of_ancestors, _MAX_MOVES // 2) + _downsample(of_others, _MAX_MOVES // 2)


def _updates(run: Reader) -> list[dict[str, Any]]:
    at = summaries.samples_by_version(run)
    return [{**one.stats, "version": one.version, "at": at[one.version], "note": one.note} for one in run.updates()]


def _errors(run: Reader) -> list[dict[str, Any]]:
    """Count failures by their last line, with numbers masked so that similar messages are grouped."""
    counts: Counter[tuple[str, str]] = Counter()
    examples = {}
    for id, outcome, feedback in summaries.failures(run):
        line = feedback.partition("\nOutput:")[0].strip().rpartition("\n")[2]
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
        except SkerryError:  # If the evaluator no longer loads, the report goes without a picture.
            return None

    stored, key = run.meta("drawing"), (run.folder, best.id)
    if stored and stored["id"] == best.id:
        _drawings[key] = stored["svg"]
    elif key not in _drawings:
        _drawings[key] = run_to_end(draw(solution)) if (solution := run.solution(best.id)) else None
    drawing = _drawings[key]
    return drawing if drawing and len(drawing) <= _MAX_DRAWING_CHARACTERS else None


def _grid(run: Reader) -> dict[str, Any] | None:
    """Find the best program of each MAP-Elites cell on any island, over the grid's first two axes."""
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
