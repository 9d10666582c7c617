"""What a run's last trials found. The journal keeps each result that they replaced."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skerry.evolve.store.reader import Reader
from skerry.evolve.system.machine import describe_machine
from skerry.evolve.types import Evaluation, Program

if TYPE_CHECKING:  # The writer is slow to import, and `skerry status` only reads.
    from skerry.evolve.store.writer import Store

REPLACED = "replaced"  # This is a topic of the journal.
_UNCONFIRMED = "The run has not ended, so this score has had no fresh runs. Each export makes its own."


def stored_verdict(run: Reader) -> str | None:
    """The evidence for the best program, which is empty if its score needs none. It is None before its trial."""
    verdict, best = run.record.verdict, run.best(1)
    return verdict["text"] if verdict and best and verdict["of"] == _subject(run, best[0]) else None


def stored_machine(run: Reader) -> str:
    """The machine on which the best program had its trial. It is empty before that."""
    return verdict["machine"] if (verdict := run.record.verdict) and stored_verdict(run) is not None else ""


def describe_verdict(run: Reader) -> str | None:
    """What to tell the user of the best program's evidence, if anything."""
    if (text := stored_verdict(run)) is not None:
        return text or None
    return _UNCONFIRMED if is_measured(run) and any(best.id > 0 for best in run.best(1)) else None


def is_measured(run: Reader) -> bool:
    """Tell whether a run's scores are times, or are known to vary."""
    return any(
        {"benchmark_seconds", "score_runs"} & set(one.metrics) for one in filter(None, [run.seed(), *run.best(1)])
    )


def store_verdict(store: "Store", winner: int, text: str, results: Mapping[int, Evaluation]) -> None:
    """Let the fresh results stand, and put the winner first. What stood above it keeps its order, just below it."""
    with store.transaction():
        for id, result in results.items():
            _journal(store, id)
            store.query(
                """UPDATE attempts SET outcome = ?, score = ?, fitness = ?, metrics = ?, feedback = ? WHERE id = ?""",
                result.outcome.value,
                result.score,
                None if result.score is None else store.direction.fitness(result.score),
                json.dumps(result.metrics, allow_nan=False),
                result.feedback,
                id,
            )
        if not (best := store.program(winner)):  # The user has rejected it meanwhile.
            return
        sql = "SELECT id FROM attempts WHERE fitness > ?1 OR (fitness = ?1 AND id < ?2) ORDER BY fitness DESC, id"
        fitness = best.fitness
        for (id,) in store.query(sql, best.fitness, winner).fetchall():
            _journal(store, id)
            fitness = math.nextafter(fitness, -math.inf)
            sql = "UPDATE attempts SET score = ?, fitness = ? WHERE id = ?"
            store.query(sql, store.direction.fitness(fitness), fitness, id)
        store.record.verdict = {"of": _subject(store, best), "text": text, "machine": describe_machine()}


def _journal(store: "Store", id: int) -> None:
    row = store.query("SELECT outcome, score, metrics, feedback FROM attempts WHERE id = ?", id).fetchone()
    store.add_entry(REPLACED, dict(row) | {"metrics": json.loads(row["metrics"])}, id)


def _subject(run: Reader, best: Program) -> list[Any]:
    """A verdict holds for one score of one problem. One for the seed also ends with the next attempt."""
    last = None if best.id > 0 else run.value("SELECT max(id) FROM attempts")
    return [best.id, best.score, last, run.record.problem.digest]
