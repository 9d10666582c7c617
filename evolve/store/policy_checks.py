"""What a run's model may have been trained on, and the stored comparison of that model with its base."""

from typing import Any

from skerry.evolve.policy_check import describe
from skerry.evolve.store.reader import Reader


def trained_on(run: Reader) -> set[int]:
    """The parents of every model's group, and both ends of every gain, since any gain may have been imitated.

    An earlier epoch's scores no longer stand, so all of its programs count.
    """
    sql = """WITH gains AS (SELECT child.id, child.parent FROM attempts AS child
            JOIN attempts AS parent ON parent.id = child.parent WHERE child.fitness > parent.fitness)
        SELECT id FROM gains UNION SELECT parent FROM gains
        UNION SELECT value FROM proposals, json_each(parents) WHERE model != ''
        UNION SELECT id FROM attempts WHERE ?1 AND id <= ?1"""
    return {id for (id,) in run.query(sql, run.record.epoch.after)}


def describe_check(run: Reader) -> dict[str, Any] | None:
    """The stored check with its verdict as `text`. It has `advice` while a child of it beats the run's best."""
    if not (check := run.record.policy_check):
        return None
    found, goal, advice = check["found"], run.record.problem.direction, None
    if found and all(goal.fitness(found["score"]) > best.fitness for best in run.best(1)):
        advice = f"{describe_find(found['score'])} `skerry add . {found['file']}` in the run's folder, and resume."
    return {**check, "text": describe(check), "advice": advice}


def describe_find(score: float) -> str:
    """The words before the command that adds a child of the check to the run."""
    return f"A child of the check scored {score:.10g}, which beats the run's best. To take it in, run"
