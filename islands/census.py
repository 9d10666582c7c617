"""An island as plain data, for a selection strategy that runs in the sandbox."""

from heapq import nlargest
from typing import Any

from skerry.islands.island import Island
from skerry.islands.tree import Tree

_BEST, _LATEST = 64, 64


def census_of(island: Island, tree: Tree) -> list[dict[str, Any]]:
    """The island's best and latest programs, the fittest first. A score is turned so that more is better."""
    ids = {program.id for program in island[:_BEST]}.union(nlargest(_LATEST, island.members))
    return [
        {
            "id": program.id,
            "score": program.fitness,
            "parent": program.parent,
            "tries": tree.children[program.id],
            "length": len(program.source),
            "metrics": dict(program.metrics),
        }
        for program in sorted((island.members[id] for id in ids), key=lambda one: (-one.fitness, one.id))
    ]
