"""What a run found: its best program, how that differs from the seed, and how it came about."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skerry.evidence.gathering import evidence_for
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import SkerryError
from skerry.evolve.speedups import describe_speedup
from skerry.evolve.store import summaries
from skerry.evolve.store.epochs import seed_ids
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import Direction, Program
from skerry.explain.layout import FOLDER, RESULT
from skerry.explain.text import describe
from skerry.report.diffs import BRIEF, diff

_MAX_CASES, _MAX_DRAWING_CHARACTERS = 200, 500_000
_drawings: dict[Path, tuple[object, str | None]] = {}  # for each folder, what was last drawn and its picture


def result_of(run: Reader, best: Program, root: int) -> dict[str, Any]:
    """Describe the best program. `root` is the seed or the first program from which it descends."""
    seeds = list(filter(None, map(run.program, seed_ids(run))))
    # Against a weaker seed, the search would be credited with what the user gave it.
    baseline = max(seeds, key=lambda seed: seed.fitness, default=run.program(root))
    return {
        "id": best.id,
        "score": best.score,
        "holdout": run.holdout(best.id),
        "timing": describe_speedup(best.metrics),
        "baseline": baseline and {"id": baseline.id, "score": baseline.score, "holdout": run.holdout(baseline.id)},
        "evidence": asdict(evidence_for(run, best)),
        "root": root,
        "diff": diff(summaries.source_of(run, root) or "", best.source),
        **_downloads(run, best),
        "cases": _cases(baseline.cases if baseline else {}, best.cases, run.record.problem.direction),
        "case_count": len(best.cases),
    }


def with_diffs(run: Reader, steps: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add to each step of a lineage its change to its parent."""

    def change(step: Mapping[str, Any]) -> str:
        before, after = (summaries.source_of(run, id) or "" for id in (step["parents"][0], step["id"]))
        return diff(before, after, BRIEF)

    return [step | {"diff": change(step) if step["parents"] else ""} for step in steps]


def explanation_of(folder: Path) -> dict[str, Any] | None:
    """Read what `skerry explain` left in the run's folder, if it has been run."""
    path = folder / FOLDER / RESULT
    if not path.exists():
        return None
    try:
        explanation: dict[str, Any] = json.loads(path.read_bytes(), parse_constant=lambda _: None)
        return explanation | {"summary": describe(explanation).partition("\n\n")[0]}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {"damaged": f"{FOLDER}/{RESULT} cannot be read. Run `skerry explain` again."}


def drawing_of(run: Reader, best: Program) -> str | None:
    """Give the evaluator's picture of the best solution. A run that has not ended has stored none, so it is drawn."""
    stored, solution = run.record.drawing, run.solution(best.id)
    subject = (run.record.problem, solution)  # An attempt's id would not do, since another run may take the folder.
    last_subject, drawing = _drawings.get(run.folder, (None, None))
    if stored and stored["id"] == best.id:
        drawing = stored["svg"]
    elif subject != last_subject:
        drawing = _draw(run, solution) if solution else None
    _drawings[run.folder] = subject, drawing
    return drawing if drawing and len(drawing) <= _MAX_DRAWING_CHARACTERS else None


def _draw(run: Reader, solution: str) -> str | None:
    # These bring in the sandbox, which takes longer to import than most reports take to write.
    from skerry.engine.exporting import pool_of
    from skerry.evolve.system.interrupts import run_to_end

    async def draw() -> str | None:
        try:
            async with pool_of(run) as pool:
                return await pool.draw(solution) if pool and "draw" in pool.functions else None
        except SkerryError:  # If the evaluator no longer loads, the report goes without a picture.
            return None

    return run_to_end(draw())


def _downloads(run: Reader, best: Program) -> dict[str, Any]:
    """A repository's files come as its tests saw them, without the markers that Skerry added."""
    if not (stored := run.record.edited_files):
        return {"files": list(split_files(best.source, run.record.problem.filename).items()), "patch": ""}
    from skerry.evaluators.repository.edits import EditedFile, files_of, patch_of

    edited = [EditedFile(*file) for file in stored]
    return {"files": list(files_of(best.source, edited).items()), "patch": patch_of(best.source, edited)}


def _cases(before: Mapping[str, float | None], after: Mapping[str, float | None], goal: Direction) -> list[Any]:
    """List each case's name and two scores. Those that failed or lost come first, since a mean hides them."""

    def gain(name: str) -> float:
        old, new = before.get(name), after[name]
        if new is None:
            return -math.inf
        return math.inf if old is None else goal.fitness(new - old)

    return [(name, before.get(name), after[name]) for name in sorted(after, key=gain)[:_MAX_CASES]]
