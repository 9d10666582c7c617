"""The queries that only the report makes. Each reads a whole run once, so none belongs in the search's loop."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from skerry.evolve.store.reader import Reader
from skerry.evolve.store.texts import Packed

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


class FailureRow(NamedTuple):
    """An attempt that ended without a score."""

    id: int
    outcome: str
    feedback: str


class SearchedRow(NamedTuple):
    """An attempt with the texts in which a search looks. Long ones are still packed."""

    id: int
    operator: str
    model: str | None
    outcome: str
    score: float | None
    feedback: str | None
    source: Packed
    reply: Packed


def holds_run_up(topic: str) -> bool:
    """Tell a wait from the run's own slow work, such as training, which the progress line shows in the same way.

    A run waits for a server, whose URL is the topic, for a failing evaluation, and for its turn to take timings.
    """
    return "://" in topic or topic in ("evaluation", "timing")


def identity_of(run: Reader) -> list[Any]:
    """Give what tells a run from another in the same folder. No two runs end an attempt after just the same time."""
    sql = "SELECT fingerprint, seconds, elapsed FROM attempts WHERE id IN (0, 1) AND outcome NOT NULL ORDER BY id"
    return [tuple(row) for row in run.query(sql)]


def attempt_rows(run: Reader) -> list[AttemptRow]:
    """List every attempt in the order of its id. One that waits for its evaluation has the outcome "pending"."""
    sql = f"""SELECT id, coalesce(parents, '[]'), coalesce(operator, 'seed'), coalesce(model, ''), island,
        coalesce(outcome, 'pending'), score, CASE WHEN outcome != 'ok' THEN coalesce(feedback, '') ELSE '' END
        FROM {_JOINED} ORDER BY id"""
    return list(map(AttemptRow._make, run.query(sql)))


def failure_rows(run: Reader) -> Iterator[FailureRow]:
    """Yield the attempts that ended without a score, in the order of their ids."""
    sql = "SELECT id, outcome, coalesce(feedback, '') FROM attempts WHERE +outcome != 'ok' ORDER BY id"
    return map(FailureRow._make, run.query(sql))


def searched_rows(run: Reader) -> Iterator[SearchedRow]:
    """Yield every attempt in the order of its id."""
    sql = f"""SELECT id, coalesce(operator, 'seed'), model, coalesce(outcome, 'pending'), score, feedback, source, reply
        FROM {_JOINED} ORDER BY id"""
    return map(SearchedRow._make, run.query(sql))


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
