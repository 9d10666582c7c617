"""Finding attempts by their origin, such as the plan that they tried."""

import json

from skerry.evolve.origin import Origin, Topic
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rows import origin_from

_JOINED = "attempts JOIN proposals ON number = proposal"


def origin_of(run: Reader, id: int) -> Origin:
    """How an attempt came about. A seed's origin is empty."""
    return origin_from(run.value(f"SELECT choices FROM {_JOINED} WHERE id = ?", id) or "{}")


def groups_by_choice(run: Reader, topic: Topic) -> dict[str, list[list[int]]]:
    """For each option of a topic, the ids of the attempts of each group that chose it, the oldest first."""
    sql = f"""SELECT json_extract(choices, '$.' || ?) AS option, json_group_array(id) FROM {_JOINED}
        WHERE option NOT NULL GROUP BY number ORDER BY min(id)"""
    groups: dict[str, list[list[int]]] = {}
    for option, ids in run.query(sql, topic):
        groups.setdefault(option, []).append(sorted(json.loads(ids)))
    return groups
