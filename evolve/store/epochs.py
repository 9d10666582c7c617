"""A run's epochs. Only scores of the current one stand in `attempts`, so no query can compare two epochs."""

from typing import Any

from skerry.evolve.store import rows
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import Evaluation

ENDED, ORACLE = "epoch", "oracle"  # These are topics of the journal.


def describe_epoch(run: Reader) -> dict[str, Any] | None:
    """What `status` tells of the current epoch, if the run has any."""
    if not (epoch := run.record.epoch).number:
        return None
    calls = run.value("SELECT count(*) FROM journal WHERE topic = ?", ORACLE)
    return {"number": epoch.number, "objective": epoch.objective, "final": epoch.final, "oracle_calls": calls}


def seed_ids(run: Reader) -> list[int]:
    """The ids of the problem's seeds, the first one first."""
    return [id for (id,) in run.query("SELECT id FROM attempts WHERE id <= 0 AND outcome = 'ok' ORDER BY id DESC")]


def result_of(run: Reader, id: int) -> Evaluation | None:
    """The standing result of an attempt or a seed."""
    sql = """SELECT outcome, score, metrics, feedback, signature, unpacked(solution) AS solution, seconds, owner,
        unpacked(cases) AS cases FROM attempts WHERE id = ?"""
    return rows.evaluation_of(run.query(sql, id).fetchone())
