"""The queries by which gains are combined: which operator made an attempt, and whose changes it may hold."""

import json

from skerry.evolve.store.reader import Reader


def attempts_by(run: Reader, operator: str) -> list[int]:
    """The ids of the attempts that an operator made without using a sample."""
    return [id for (id,) in run.query("SELECT id FROM attempts WHERE made_by = ? AND NOT sampled", operator)]


class Ancestry:
    """A child is an edit of its first parent, unless the `merging` operator made it from all of them."""

    def __init__(self, run: Reader, merging: str) -> None:
        sql = "SELECT id, parents, operator FROM attempts JOIN proposals ON number = proposal"
        self._parents: dict[int, list[int]] = {
            id: json.loads(parents)[: None if operator == merging else 1] for id, parents, operator in run.query(sql)
        }

    def of(self, id: int) -> set[int]:
        """An attempt and its ancestors."""
        found, waiting = set(), [id]
        while waiting:
            if (next_id := waiting.pop()) not in found:
                found.add(next_id)
                waiting += self._parents.get(next_id, [])
        return found
