"""Finding attempts by the choices of their proposals, such as the plan that they tried."""

import json

from skerry.evolve.store.reader import Reader

_JOINED = "attempts JOIN proposals ON number = proposal"


def choices_of(run: Reader, id: int) -> dict[str, str]:
    """The choices behind an attempt. A seed has none."""
    return dict(json.loads(run.value(f"SELECT choices FROM {_JOINED} WHERE id = ?", id) or "{}"))


def groups_by_choice(run: Reader, topic: str) -> dict[str, list[list[int]]]:
    """For each option of a topic, the ids of the attempts of each group that chose it, the oldest first."""
    sql = f"""SELECT json_extract(choices, '$.' || ?) AS option, json_group_array(id) FROM {_JOINED}
        WHERE option NOT NULL GROUP BY number ORDER BY min(id)"""
    groups: dict[str, list[list[int]]] = {}
    for option, ids in run.query(sql, topic):
        groups.setdefault(option, []).append(sorted(json.loads(ids)))
    return groups
