"""The queries behind reports and comparisons. Each function takes a Reader and returns plain data."""

import json
from typing import Any

from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rejections import withdrawn_result

_DETAILS = """SELECT attempts.id, proposals.island, proposals.parents, proposals.operator, proposals.model,
        attempts.outcome, attempts.score, attempts.metrics, attempts.feedback, attempts.policy_version,
        attempts.seconds, unpacked(attempts.source) AS source, unpacked(attempts.reply) AS reply,
        unpacked(proposals.system) AS system, unpacked(proposals.prompt) AS prompt, unpacked(attempts.cases) AS cases,
        proposals.prefill
    FROM attempts LEFT JOIN proposals ON proposals.number = attempts.proposal WHERE attempts.id = ?"""


def attempt_ids(run: Reader) -> range:
    """Give the range from the lowest id to the highest. Seeds count down from 0, and samples up from 1."""
    first, last = run.value("SELECT min(id) FROM attempts"), run.value("SELECT max(id) FROM attempts")
    return range(1, 1) if first is None else range(first, last + 1)


def attempt_details(run: Reader, id: int) -> dict[str, Any] | None:
    """Give one attempt's prompt, reply, source and result, or None if no attempt has that id."""
    if not (row := run.query(_DETAILS, id).fetchone()):
        return None
    return dict(row) | {
        **({"earlier_scores": earlier} if (earlier := run.earlier_scores(id)) else {}),
        **({"withdrawn": withdrawn_result(run, id)} if row["outcome"] == "rejected" else {}),
        "parents": json.loads(row["parents"] or "[]"),
        "operator": row["operator"] or "seed",
        "metrics": json.loads(row["metrics"] or "{}"),
        "cases": json.loads(row["cases"] or "{}"),
    }


def source_of(run: Reader, id: int) -> str | None:
    """Give an attempt's program text, or None if its reply held no program."""
    source: str | None = run.value("SELECT unpacked(source) FROM attempts WHERE id = ?", id)
    return source


def best_ids(run: Reader, count: int) -> list[int]:
    """List the ids of the fittest attempts, the best first."""
    sql = "SELECT id FROM attempts WHERE fitness IS NOT NULL ORDER BY fitness DESC, id LIMIT ?"
    return [id for (id,) in run.query(sql, count)]


def records(run: Reader) -> list[tuple[int, float]]:
    """List the id and score of each attempt that beat all before it, in order. The best seed counts as id 0."""
    found: list[tuple[int, float]] = []
    sql = "SELECT id, fitness FROM attempts WHERE fitness IS NOT NULL ORDER BY fitness DESC, id"
    # From the best down, a record is an attempt earlier than every better one.
    for id, fitness in run.query(sql):
        if not found or max(id, 0) < found[-1][0]:
            found.append((max(id, 0), fitness))
    direction = run.record.problem.direction
    return [(id, direction.fitness(fitness)) for id, fitness in reversed(found)]


def cpu_seconds_at(run: Reader, id: int) -> float:
    """Give the run's CPU time when an attempt was scored."""
    return float(run.value("SELECT cpu_seconds FROM attempts WHERE id = ?", id) or 0)


def best_score_within(run: Reader, seconds: float) -> float | None:
    """Give the best score that the run had reached after that many seconds of search."""
    sql = "SELECT score FROM attempts WHERE fitness IS NOT NULL AND elapsed <= ? ORDER BY fitness DESC"
    score: float | None = run.value(sql, seconds)
    return score


def behaviour_count(run: Reader) -> int:
    """Count the distinct signatures among scored programs. Programs that behave alike share a signature."""
    return int(run.value("SELECT count(DISTINCT signature) FROM attempts WHERE fitness IS NOT NULL"))


def evaluation_seconds(run: Reader) -> float:
    """Add up the time of all evaluations, which exceeds the wall time when they ran in parallel."""
    return float(run.value("SELECT total(seconds) FROM attempts"))


def why_nothing_scored(run: Reader) -> str:
    """Explain a run that has no program to show, with how its attempts ended and the latest failure."""
    message = "No program has scored, so there is nothing to export."
    sql = "SELECT id, feedback FROM attempts WHERE outcome != 'duplicate' ORDER BY id DESC"
    if not (latest := run.query(sql).fetchone()):
        return message
    return (
        f"{message} The latest failure is attempt {latest['id']}:\n{latest['feedback']}\n"
        "Say in the description what the evaluator calls and expects, or give a program with `skerry add`. "
        "Then resume with more samples."
    )


def moves(run: Reader) -> list[dict[str, Any]]:
    """List each move of a program from one island to another, with the attempt after which it was made."""
    return [dict(row) for row in run.query("SELECT attempt, kind, program, origin, destination FROM moves")]


def samples_by_version(run: Reader) -> dict[int, int]:
    """Map each adapter version to the number of samples that had been drawn when it was trained."""
    return dict(run.query("SELECT version, samples FROM updates"))
