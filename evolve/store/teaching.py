"""What a run's teacher and its student have each done, and what the student has saved."""

from typing import Any

from skerry.evolve.origin import Role
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rows import ROLE

TEACHER, STUDENT = Role.TEACHER.value, Role.STUDENT.value
_RECENT_SAMPLES = 200
_WITH_ROLES = f"""SELECT id, json_extract(choices, '$.{ROLE}') AS role, cost,
        fitness > (SELECT fitness FROM attempts WHERE id = child.parent) AS is_gain
    FROM attempts AS child JOIN proposals ON number = proposal WHERE id > ? AND role NOT NULL"""


def describe_teaching(run: Reader) -> dict[str, Any] | None:
    """Each role's samples, gains and cost in this epoch, or None if the run has no teacher.

    The savings are the further samples that the teacher would have needed, at its own rate, to make the student's
    gains, and their cost. They are None until the teacher has a gain.
    """
    teacher = run.record.settings.get("teacher", {})
    if not (teacher.get("name") or teacher.get("api_base")):
        return None
    after = run.record.epoch.after
    roles = {role: {"samples": 0, "gains": 0, "cost": 0.0} for role in (TEACHER, STUDENT)}
    sql = f"SELECT role, count(*), count(nullif(is_gain, 0)), total(cost) FROM ({_WITH_ROLES}) GROUP BY role"
    for role, samples, gains, cost in run.query(sql, after):
        roles[role] = {"samples": samples, "gains": gains, "cost": cost}
    recent = f"SELECT avg(role = '{TEACHER}') FROM ({_WITH_ROLES} ORDER BY id DESC LIMIT {_RECENT_SAMPLES})"
    taught, saved = roles[TEACHER], None
    if taught["gains"]:
        multiple = roles[STUDENT]["gains"] / taught["gains"]
        saved = {
            "samples": round(multiple * taught["samples"]),
            "cost": multiple * taught["cost"] - roles[STUDENT]["cost"],
        }
    return {**roles, "recent_teacher_share": run.value(recent, after), "saved": saved}
