"""The queries that only the report makes. Each reads a whole run once, so none belongs in the search's loop."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from skerry.evolve.store.reader import Reader

HINT, WAIT = "hint", "wait"  # These are topics of the journal.
_JOINED = "attempts LEFT JOIN proposals ON number = proposal"
_GAINS_NOW = f"""SELECT model, count(*) FROM {_JOINED}
    WHERE id > ? AND fitness > (SELECT fitness FROM attempts AS parent WHERE parent.id = attempts.parent) GROUP BY 1"""
# A program that survived has a row for each epoch, and was a gain or not in the first.
_GAINS_EARLIER = f"""SELECT model, count(*) FROM {_JOINED}
    JOIN superseded AS child ON child.attempt = id
    JOIN superseded AS origin ON origin.attempt = parent AND origin.rescoring = child.rescoring
    WHERE child.fitness > origin.fitness AND child.epoch = (SELECT min(epoch) FROM superseded WHERE attempt = id)
    GROUP BY 1"""


class AttemptRow(NamedTuple):
    """An attempt without its long texts."""

    id: int
    parents: str  # a JSON list, which is parsed only for the few attempts that need it
    operator: str
    model: str
    island: int | None
    outcome: str
    score: float | None
    feedback: str  # empty unless it failed


def attempt_rows(run: Reader) -> list[AttemptRow]:
    """List every attempt in the order of its id. One that waits for its evaluation has the outcome "pending"."""
    sql = f"""SELECT id, coalesce(parents, '[]'), coalesce(operator, 'seed'), coalesce(model, ''), island,
        coalesce(outcome, 'pending'), score, CASE WHEN outcome != 'ok' THEN coalesce(feedback, '') ELSE '' END
        FROM {_JOINED} ORDER BY id"""
    return list(map(AttemptRow._make, run.query(sql)))


def searchable_texts(run: Reader) -> Iterator[dict[str, Any]]:
    """Yield each attempt with the texts in which a search looks."""
    sql = f"""SELECT id, coalesce(operator, 'seed') AS operator, model, coalesce(outcome, 'pending') AS outcome, score,
        feedback, unpacked(source) AS source, unpacked(reply) AS reply FROM {_JOINED} ORDER BY id"""
    return map(dict, run.query(sql))


def gains_by_model(run: Reader) -> Counter[str]:
    """Count each model's children that beat their parent, in the epoch in which they were made."""
    return Counter(dict(run.query(_GAINS_NOW, run.record.epoch.after))) + Counter(dict(run.query(_GAINS_EARLIER)))


def groups_of(run: Reader, operator: str) -> list[list[int]]:
    """List the ids of the attempts of each group that an operator made, the oldest group first."""
    sql = "SELECT json_group_array(id) FROM attempts WHERE made_by = ? GROUP BY proposal ORDER BY min(id)"
    return [sorted(json.loads(ids)) for (ids,) in run.query(sql, operator)]


def topics_under(run: Reader, prefix: str) -> list[str]:
    """List the journal's topics that are named `prefix/...`."""
    return [topic for (topic,) in run.query("SELECT DISTINCT topic FROM journal WHERE topic GLOB ?", f"{prefix}/*")]
