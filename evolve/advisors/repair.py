"""A failed child goes back to the model with its error."""

import math
from collections.abc import Sequence, Set
from dataclasses import fields, replace
from typing import Any

from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method, Setup
from skerry.evolve.origin import MODEL, Origin, RepairOf
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices
from skerry.evolve.types import Attempt, Outcome, Program

_MENDABLE = (Outcome.ERROR, Outcome.INVALID, Outcome.TIMEOUT, Outcome.MEMORY)
_MAX_WAITING = 16


class Repair(Method):
    """Turns the next prompt into a request to mend a failed child, up to `advice.repairs` times for each."""

    name = "repair"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.epoch_state = {"waiting": []}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return bool(settings.advice.repairs)

    def on_group_end(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        """One child of a group at most, and none of a repair that worked, or repairs would crowd out the search."""
        failed = [one for one in group if one.source and one.evaluation and one.evaluation.outcome in _MENDABLE]
        if not failed:
            return
        attempt, proposal = failed[0], failed[0].proposal
        tried = proposal.origin.repair.tries if proposal.origin.repair and proposal.broken else 0
        if attempt.evaluation and tried < self.settings.advice.repairs and not (tried and children):
            case: dict[str, Any] = {"id": attempt.id, "source": attempt.source, "error": attempt.evaluation.feedback}
            parent = _as_json(proposal.parents[0]) if proposal.parents else None
            case |= {"parent": parent, "island": proposal.island, "try": tried + 1}
            self.epoch_state["waiting"] = [*self.epoch_state["waiting"], case][-_MAX_WAITING:]

    def on_rejection(self, ids: Set[int]) -> None:
        self.epoch_state["waiting"] = [
            case
            for case in self.epoch_state["waiting"]
            if case["id"] not in ids and not (case["parent"] and case["parent"]["id"] in ids)
        ]

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        if not self.epoch_state["waiting"]:
            return context
        case = self.epoch_state["waiting"].pop(0)
        # Only who is asked still holds. The parent and the task were chosen for another prompt.
        asked = {topic: option for topic, option in choices.origin.picks.items() if topic == MODEL}
        choices.origin = Origin(asked, choices.origin.role, RepairOf(case["id"], case["try"]))
        broken = Program(case["id"], case["source"], math.nan, math.nan, "", feedback=case["error"])
        parents = [Program(**case["parent"])] if case["parent"] else []
        return replace(context, island=case["island"], parents=parents, examples=[], broken=broken)


def _as_json(parent: Program) -> dict[str, Any]:
    """A repair does not show the parent's cases, and this state is stored again after every group."""
    return {field.name: getattr(parent, field.name) for field in fields(parent) if field.name != "cases"}
