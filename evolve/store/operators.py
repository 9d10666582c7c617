"""What each operator of a run has tried, gained and cost."""

import math
from collections import Counter
from typing import Any

from skerry.evolve.store.reader import Reader

_TALLIES = """SELECT made_by, count(*) AS attempts, count(fitness) AS valid,
        sum(input_tokens + output_tokens) AS tokens, total(cost) AS cost,
        total(seconds) + total(model_seconds) AS seconds
    FROM attempts INDEXED BY by_operator WHERE made_by IS NOT NULL AND id > ? GROUP BY made_by"""
_BEST_BEFORE = """SELECT id, fitness, made_by FROM attempts INDEXED BY by_fitness
    WHERE fitness <= ? AND id < ? ORDER BY fitness DESC, id LIMIT 1"""


def operator_tallies(run: Reader) -> dict[str, dict[str, Any]]:
    """For each operator: its attempts, how many scored, beat their parent or set a record, and what they took."""
    epoch = run.record.epoch
    tallies = {name: dict(tally) for name, tally in epoch.tallies.items()}
    gains, records = _gains(run, epoch.after), _records(run, epoch.after)
    for row in map(dict, run.query(_TALLIES, epoch.after)):
        earlier = tallies.get(name := row.pop("made_by"), {})
        row |= {"gains": gains[name], "records": records[name]}
        tallies[name] = {key: value + earlier.get(key, 0) for key, value in row.items()}
    return tallies


def operator_of(run: Reader, id: int) -> str:
    """The name of the operator that made an attempt."""
    return str(run.value("SELECT made_by FROM attempts WHERE id = ?", id) or "seed")


def _gains(run: Reader, after: int) -> Counter[str]:
    """This reads only indexes. A join would fetch each parent's row, which holds its short texts too."""
    fitness_of = dict(run.query("SELECT id, fitness FROM attempts INDEXED BY by_fitness WHERE fitness IS NOT NULL"))
    sql = "SELECT made_by, parent, fitness FROM attempts INDEXED BY by_operator WHERE fitness NOT NULL AND id > ?"
    children = run.query(sql, after)
    return Counter(name for name, parent, fitness in children if fitness > fitness_of.get(parent, math.inf))


def _records(run: Reader, after: int) -> Counter[str]:
    """From the best program back to the seed, each record is the best of the attempts before the one after it."""
    records: Counter[str] = Counter()
    record = run.query(_BEST_BEFORE, math.inf, math.inf).fetchone()
    while record and record["id"] > after:
        records[record["made_by"]] += 1
        record = run.query(_BEST_BEFORE, record["fitness"], record["id"]).fetchone()
    return records
