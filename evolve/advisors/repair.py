"""A failed child goes back to the model with its error."""

import math
from collections.abc import Sequence, Set
from dataclasses import fields, replace
from typing import Any

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices
from skerry.evolve.types import ROLE, Attempt, Outcome, Program

_MENDABLE = (Outcome.ERROR, Outcome.INVALID, Outcome.TIMEOUT, Outcome.MEMORY)
_MAX_WAITING = 16


class Repair(Advisor):
    """Turns the next prompt into a request to mend a failed child, up to `tries` times for each."""

    name = "repair"

    def __init__(self, tries: int) -> None:
        self._tries, self.state = tries, {"waiting": []}

    def observe(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        """One child of a group at most, and none of a repair that worked, or repairs would crowd out the search."""
        failed = [one for one in group if one.source and one.evaluation and one.evaluation.outcome in _MENDABLE]
        if not failed:
            return
        attempt, proposal = failed[0], failed[0].proposal
        tried = int(proposal.choices["repair"]) if proposal.broken else 0
        if attempt.evaluation and tried < self._tries and not (tried and children):
            case: dict[str, Any] = {"id": attempt.id, "source": attempt.source, "error": attempt.evaluation.feedback}
            parent = _as_json(proposal.parents[0]) if proposal.parents else None
            case |= {"parent": parent, "island": proposal.island, "try": tried + 1}
            self.state["waiting"] = [*self.state["waiting"], case][-_MAX_WAITING:]

    def forget_scores(self) -> None:
        self.state["waiting"] = []

    def forget_withdrawn(self, ids: Set[int]) -> None:
        self.state["waiting"] = [
            case
            for case in self.state["waiting"]
            if case["id"] not in ids and not (case["parent"] and case["parent"]["id"] in ids)
        ]

    def advise(self, brief: PromptContext, choices: Choices) -> PromptContext:
        if not self.state["waiting"]:
            return brief
        case = self.state["waiting"].pop(0)
        # Only who is asked still holds. The parent and the task were chosen for another prompt.
        asked = {topic: choice for topic, choice in choices.made.items() if topic in ("model", ROLE)}
        choices.made = asked | {"repair": str(case["try"]), "mends": str(case["id"])}
        broken = Program(case["id"], case["source"], math.nan, math.nan, "", feedback=case["error"])
        parents = [Program(**case["parent"])] if case["parent"] else []
        return replace(brief, island=case["island"], parents=parents, examples=[], broken=broken)


def _as_json(parent: Program) -> dict[str, Any]:
    """A repair does not show the parent's cases, and this state is stored again after every group."""
    return {field.name: getattr(parent, field.name) for field in fields(parent) if field.name != "cases"}
