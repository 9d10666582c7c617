"""The attempts that the user has rejected, and those withdrawn with them. The journal keeps the results they had."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from skerry.evolve.errors import InputError
from skerry.evolve.store.reader import Reader
from skerry.evolve.types import COPY_OF, Evaluation, Outcome

if TYPE_CHECKING:  # The writer is slow to import, and `skerry status` only reads.
    from skerry.evolve.store.writer import Store

_REJECTION, _WITHDRAWN = "rejection", "withdrawn/"  # These are topics of the journal. An id completes the second.


class Descent(NamedTuple):
    """Where an attempt came from."""

    id: int
    origins: list[int]  # its parents, and the failed attempt that it mends
    duplicate_of: int | None
    is_duplicate: bool


def rejections(run: Reader) -> list[dict[str, Any]]:
    """Each rejection, the oldest first: the attempt's `id`, `why`, the `score` it had, and its `descendants` lost."""
    count = "SELECT count(*) - 1 FROM journal WHERE topic = ?"
    return [one | {"descendants": run.value(count, f"{_WITHDRAWN}{one['id']}")} for one in run.entries(_REJECTION)]


def withdrawn_result(run: Reader, id: int) -> dict[str, Any]:
    """The outcome, score, metrics, cases and feedback that a rejected attempt had."""
    sql = """SELECT unpacked(body) FROM journal
        WHERE attempt = ? AND topic IN (SELECT ? || attempt FROM journal WHERE topic = ?)"""
    return dict(json.loads(run.value(sql, id, _WITHDRAWN, _REJECTION)))


def withdrawn_ids(run: Reader) -> set[int]:
    """The rejected attempts, and the duplicates that have their code."""
    if not run.entries(_REJECTION):
        return set()
    return {id for (id,) in run.query("SELECT id FROM attempts WHERE owner = 'user'")}


def withdrawn_with(run: Reader, rejected: int) -> set[int]:
    """The attempts that one rejection has withdrawn."""
    return {id for (id,) in run.query("SELECT attempt FROM journal WHERE topic = ?", f"{_WITHDRAWN}{rejected}")}


def prompt_of(run: Reader, id: int) -> str:
    """What the model was shown when it made an attempt."""
    return str(run.value("SELECT unpacked(prompt) FROM attempts JOIN proposals ON number = proposal WHERE id = ?", id))


def is_withdrawn(run: Reader, id: int) -> bool:
    """Whether an attempt is one of `withdrawn_ids`."""
    return bool(run.value("SELECT owner = 'user' FROM attempts WHERE id = ?", id))


def twins(run: Reader, id: int) -> set[int]:
    """An attempt, and any that wrote the same program in another epoch."""
    sql = "SELECT id FROM attempts WHERE id > 0 AND fingerprint = (SELECT fingerprint FROM attempts WHERE id = ?)"
    return {id, *(twin for (twin,) in run.query(sql, id))}


def texts_of(run: Reader, id: int) -> list[str]:
    """An attempt's source, and any that it had before a rescoring, as a seed may have."""
    sql = """SELECT unpacked(source) FROM attempts WHERE id = ?
        UNION ALL SELECT unpacked(source) FROM superseded WHERE attempt = ? AND source NOT NULL"""
    return [text for (text,) in run.query(sql, id, id)]


def descents(run: Reader, first: int) -> Iterator[Descent]:
    """Where each attempt from this one on came from, in the order of their ids."""
    sql = """SELECT id, parents, json_extract(choices, '$.mends'), outcome = 'duplicate',
            CASE outcome WHEN 'duplicate' THEN feedback ELSE '' END
        FROM attempts JOIN proposals ON number = proposal WHERE id >= ? ORDER BY id"""
    for id, parents, mended, is_duplicate, feedback in run.query(sql, first).fetchall():
        origins, original = json.loads(parents), feedback.partition(COPY_OF)[2]
        if mended:
            origins.append(int(mended))
        yield Descent(id, origins, int(original) if original else None, bool(is_duplicate))


def check_rejectable(run: Reader, id: int) -> None:
    """Raise InputError unless this attempt has a program that the search can use."""
    last = run.value("SELECT max(id) FROM attempts") or 0
    row = run.query("SELECT outcome, feedback FROM attempts WHERE id = ?", id).fetchone() if abs(id) < 2**63 else None
    if not row:
        known = f"Its attempts go from 1 to {last}." if last > 0 else "It has made none yet."
        raise InputError(f"{run.folder} has no attempt {id}. {known}")
    if id <= 0:
        raise InputError(f"Attempt {id} is a seed, which cannot be rejected. Change it, and resume with --rescore.")
    if row["outcome"] == Outcome.REJECTED:
        raise InputError(f"Attempt {id} is rejected already. {row['feedback']}")
    if row["outcome"] == Outcome.DUPLICATE:
        raise InputError(f"Attempt {id} is a duplicate ({row['feedback']}), so it has no score to withdraw.")
    if row["outcome"] not in (None, Outcome.OK):
        raise InputError(f"Attempt {id} failed ({row['outcome']}), so it has no score to withdraw.")


def keep_rejected(store: "Store") -> None:
    """Ignore any later result for a rejected attempt, such as that of an evaluation or a rescoring under way."""
    store.query(
        """CREATE TEMP TRIGGER IF NOT EXISTS keep_rejected BEFORE UPDATE OF outcome, score, fitness ON attempts
            WHEN OLD.outcome = 'rejected' BEGIN SELECT RAISE(IGNORE); END"""
    )


def add_rejection(store: "Store", id: int, why: str) -> None:
    """Note that the user rejects an attempt. `withdraw` must follow in the same transaction."""
    score = store.value("SELECT score FROM attempts WHERE id = ?", id)
    store.add_entry(_REJECTION, {"id": id, "why": why, "score": score}, id)


def withdraw(store: "Store", id: int, rejected: int, verdict: Evaluation) -> None:
    """Move an attempt's result to the journal, because of the attempt `rejected`. A duplicate stays a duplicate."""
    with store.transaction():
        if verdict.outcome is Outcome.REJECTED:
            sql = "SELECT outcome, score, metrics, unpacked(cases) AS cases, feedback FROM attempts WHERE id = ?"
            result = dict(store.query(sql, id).fetchone())
            result |= {name: json.loads(result[name] or "{}") for name in ("metrics", "cases")}
            store.add_entry(f"{_WITHDRAWN}{rejected}", result, id)
            store.query(
                """UPDATE attempts SET outcome = 'rejected', score = NULL, fitness = NULL, metrics = '{}', cases = NULL,
                    feedback = ?, signature = '', seconds = coalesce(seconds, 0) WHERE id = ?""",
                verdict.feedback,
                id,
            )
        store.query("UPDATE attempts SET owner = 'user' WHERE id = ?", id)
