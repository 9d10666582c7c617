"""The operators of a run with a teacher, each marked as the teacher's or the student's."""

from collections.abc import Mapping
from dataclasses import replace

from skerry.evolve.protocols import Choices, Group, Operator, SearchView
from skerry.evolve.types import ROLE, STUDENT, TEACHER, Proposal


class InRole:
    """Another operator, whose proposals say whose they are. The teacher's are credited under names of their own."""

    def __init__(self, operator: Operator, role: str) -> None:
        self._operator, self._role, self._prefix = operator, role, f"{TEACHER} " * (role == TEACHER)
        self.name, self.size = self._prefix + operator.name, operator.size

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        choices.made[ROLE] = self._role
        proposal = self._operator.propose(search, choices)
        return proposal and replace(proposal, operator=self._prefix + proposal.operator)

    async def generate(self, proposal: Proposal, group: Group) -> None:
        await self._operator.generate(proposal, group)


def in_roles(students: Mapping[Operator, float], teachers: Mapping[Operator, float]) -> dict[Operator, float]:
    """Both sets of operators, with half of the weight for each. The teacher's bandit moves it from there."""
    return {
        InRole(operator, role): weight / sum(operators.values()) / 2
        for role, operators in ((TEACHER, teachers), (STUDENT, students))
        for operator, weight in operators.items()
        if weight
    }
