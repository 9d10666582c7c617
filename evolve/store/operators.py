"""What each operator of a run has tried, gained and cost."""

import math
from collections import Counter
from typing import Any

from skerry.evolve.store.reader import Reader

_TALLIES = """SELECT made_by, count(*) AS attempts, count(fitness) AS valid,
        count(*) FILTER (WHERE fitness > (SELECT fitness FROM attempts WHERE id = child.parent)) AS gains,
        sum(input_tokens + output_tokens) AS tokens, total(cost) AS cost,
        total(seconds) + total(model_seconds) AS seconds
    FROM attempts AS child INDEXED BY by_operator WHERE made_by IS NOT NULL GROUP BY made_by"""
_BEST_BEFORE = """SELECT id, fitness, made_by FROM attempts INDEXED BY by_fitness
    WHERE fitness <= ? AND id < ? ORDER BY fitness DESC, id LIMIT 1"""


def operator_tallies(run: Reader) -> dict[str, dict[str, Any]]:
    """For each operator: its attempts, how many scored, beat their parent or set a record, and what they took."""
    records = _records(run)
    tallies = {row["made_by"]: dict(row) | {"records": records[row["made_by"]]} for row in run.query(_TALLIES)}
    for tally in tallies.values():
        del tally["made_by"]
    return tallies


def operator_of(run: Reader, id: int) -> str:
    """The name of the operator that made an attempt."""
    return str(run.value("SELECT made_by FROM attempts WHERE id = ?", id) or "seed")


def _records(run: Reader) -> Counter[str]:
    """From the best program back to the seed, each record is the best of the attempts before the one after it."""
    records: Counter[str] = Counter()
    record = run.query(_BEST_BEFORE, math.inf, math.inf).fetchone()
    while record and record["id"] > 0:
        records[record["made_by"]] += 1
        record = run.query(_BEST_BEFORE, record["fitness"], record["id"]).fetchone()
    return records
