"""The queries by which a search recalls its own past, when it resumes and when it writes a prompt."""

import json
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from typing import NamedTuple

from skerry.evolve.origin import Topic
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rows import origin_from
from skerry.evolve.types import BLAMED, Attempt, Credit

_JOINED = "attempts JOIN proposals ON number = proposal"
# A program may be tried again if an earlier epoch dropped it, or if its failure may not have been its own.
_KNOWN = """fingerprint NOT NULL AND (owner IS 'user' OR (
    owner IS NULL AND (id > ? OR fitness NOT NULL) AND NOT (outcome IS 'invalid' AND instr(feedback, ?) = 1)))"""


class Ending(NamedTuple):
    """How an attempt ended, without its long texts."""

    id: int
    island: int
    outcome: str
    score: float | None
    feedback: str


def last_ids(run: Reader) -> tuple[int, int]:
    """The highest attempt id and the highest proposal number."""
    return run.value("SELECT max(id) FROM attempts") or 0, run.value("SELECT max(number) FROM proposals") or 0


def fingerprints(run: Reader) -> dict[str, int]:
    """The id of the attempt that first had each source."""
    return dict(run.query(f"SELECT fingerprint, id FROM attempts WHERE {_KNOWN}", run.record.epoch.after, BLAMED))


def samples_since(run: Reader, id: int) -> int:
    """How many samples after this attempt have finished in this epoch."""
    sql = "SELECT count(*) FROM attempts WHERE id > ? AND sampled AND outcome NOT NULL"
    return int(run.value(sql, max(id, run.record.epoch.after)))


def outcomes_among(run: Reader, ids: Collection[int]) -> Counter[str]:
    """How many of these attempts are samples that ended in each way."""
    sql = "SELECT outcome FROM attempts WHERE id IN (SELECT value FROM json_each(?)) AND sampled AND outcome NOT NULL"
    return Counter(outcome for (outcome,) in run.query(sql, json.dumps(list(ids))))


def samples_by_choice(run: Reader, topic: Topic) -> dict[str, int]:
    """How many samples each option of a topic has led to."""
    sql = f"SELECT json_extract(choices, '$.' || ?), count(*) FROM {_JOINED} WHERE sampled GROUP BY 1"
    return dict(run.query(sql, topic))


def choice_total(run: Reader, topic: Topic) -> float:
    """The sum of a numeric choice over this epoch's proposals."""
    sql = """SELECT total(json_extract(choices, '$.' || ?)) FROM proposals
        WHERE number IN (SELECT proposal FROM attempts WHERE id > ?)"""
    return float(run.value(sql, topic, run.record.epoch.after))


def has_children(run: Reader, id: int) -> bool:
    """Whether any attempt was made from this program."""
    return run.value("SELECT 1 FROM attempts WHERE parent = ?", id) is not None


def latest_sources(run: Reader, count: int) -> list[tuple[int, str, int]]:
    """The id, source and island of the latest distinct programs, the oldest first."""
    sql = f"SELECT id, unpacked(source), island FROM {_JOINED} WHERE {_KNOWN} ORDER BY id DESC LIMIT ?"
    return [tuple(row) for row in run.query(sql, run.record.epoch.after, BLAMED, count)][::-1]


def latest_prefills(run: Reader, count: int) -> list[str]:
    """The prefills of the latest prompts, the oldest first."""
    sql = "SELECT prefill FROM proposals WHERE model != '' ORDER BY number DESC LIMIT ?"
    return [prefill for (prefill,) in run.query(sql, count)][::-1]


def reply_endings(run: Reader, parent: int | None, after: int) -> Generator[Ending, None, None]:
    """How the models' replies about a parent ended, the newest first. Only the candidates' own failures count."""
    sql = f"""SELECT id, island, outcome, score, feedback FROM {_JOINED}
        WHERE parent IS ? AND id > ? AND model != '' AND outcome NOT NULL AND owner IS NULL ORDER BY id DESC"""
    return (Ending(*row) for row in run.query(sql, parent, after))


def latest_rollouts(run: Reader, model: str, count: int) -> list[Attempt]:
    """A model's latest finished attempts of this epoch that have token ids to train on, the oldest first."""
    sql = f"""SELECT id FROM {_JOINED}
        WHERE model = ? AND id > ? AND reply_ids NOT NULL AND outcome NOT NULL AND owner IS NULL
        AND NOT EXISTS (SELECT 1 FROM json_each(parents) JOIN attempts AS parent ON parent.id = value
            WHERE parent.outcome = 'rejected')
        ORDER BY id DESC LIMIT ?"""
    return [run.attempt(id) for (id,) in run.query(sql, model, run.record.epoch.after, count).fetchall()][::-1]


def credits(run: Reader) -> Iterator[Credit]:
    """How each finished attempt of this epoch compares with its parent, in the order of their ids."""
    sql = """SELECT child.id, parent.id, parent.fitness, child.fitness, choices
        FROM attempts AS child JOIN proposals ON number = child.proposal
        JOIN attempts AS parent ON parent.id = json_extract(parents, '$[0]')
        WHERE child.id > ? AND child.outcome IS NOT NULL AND child.owner IS NULL AND parent.fitness IS NOT NULL
        ORDER BY child.id"""
    for id, parent, parent_fitness, fitness, choices in run.query(sql, run.record.epoch.after):
        yield Credit(id, parent, parent_fitness, fitness, origin_from(choices))
