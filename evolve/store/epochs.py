"""A run's epochs. Only scores of the current one stand in `attempts`, so no query can compare two epochs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skerry.evolve.store import rows
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import Evaluation

ENDED, ORACLE = "epoch", "oracle"  # These are topics of the journal.


class Epoch(NamedTuple):
    """The objective under which the standing scores were given. A run without epochs stays in the default one."""

    number: int = 0
    objective: str = "fixed"
    state: Mapping[str, Any] = {}  # the objective's own, as JSON
    final: bool = False  # it is the common evaluation by which an export ranks
    after: int = 0  # the last attempt before it began
    samples: int = 0  # those before it began
    tallies: Mapping[str, Mapping[str, Any]] = {}  # what each operator had achieved by then


def current_epoch(run: Reader) -> Epoch:
    """The epoch that the run is in."""
    return Epoch(**run.meta("epoch") or {})


def describe_epoch(run: Reader) -> dict[str, Any] | None:
    """What `status` tells of the current epoch, if the run has any."""
    if not (epoch := current_epoch(run)).number:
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
