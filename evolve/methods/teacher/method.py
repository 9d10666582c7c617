"""A teacher beside the main model: the two share the samples, and a bandit moves the work to the one that gains."""

import math
from dataclasses import replace

from skerry.evolve.config.presets import NO_MODEL_PRESET, PRESETS
from skerry.evolve.config.settings import Settings
from skerry.evolve.method import Method, Setup
from skerry.evolve.methods.teacher.bandit import TeacherBandit
from skerry.evolve.operators.mix import OperatorMix
from skerry.evolve.origin import Origin, Role
from skerry.evolve.protocols import Choices, Group, Operator, SearchView, Weights
from skerry.evolve.types import Credit, Proposal


class Teacher(Method):
    """Each role starts with half of the models' samples."""

    name = "teacher"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._bandit: TeacherBandit | None = None  # A search that has no operators needs none.

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return settings.teacher.is_set

    def operators(self, mix: OperatorMix) -> OperatorMix:
        parts, seed = mix.parts, mix.parts.store.seed()
        floor, learns = seed.fitness if seed else -math.inf, bool(parts.ensemble.learner)
        self._bandit = TeacherBandit(self.settings.teacher.cost_ratio, floor, student_learns=learns)
        if not mix.models:
            return mix
        teachers: Weights
        if teacher := parts.ensemble.teacher:
            teachers = dict(parts.prompted([teacher]).items())
        else:
            mix, teachers = _with_edits_as_teacher(mix)
        return replace(mix, models=_in_role(teachers, Role.TEACHER) | _in_role(mix.models, Role.STUDENT))

    def share_factor(self, origin: Origin) -> float:
        return len(Role) * self._bandit.share(origin.role) if self._bandit and origin.role else 1.0

    def on_result(self, credit: Credit) -> None:
        if self._bandit:
            self._bandit.credit(credit)


class InRole:
    """Another operator, whose proposals say whose they are. The teacher's are credited under names of their own."""

    def __init__(self, operator: Operator, role: Role) -> None:
        self._operator, self._role = operator, role
        self._prefix = f"{role} " if role is Role.TEACHER else ""
        self.name, self.size = self._prefix + operator.name, operator.size

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        choices.origin = replace(choices.origin, role=self._role)
        proposal = self._operator.propose(search, choices)
        return proposal and replace(proposal, operator=self._prefix + proposal.operator)

    async def generate(self, proposal: Proposal, group: Group) -> None:
        await self._operator.generate(proposal, group)


def _in_role(operators: Weights, role: Role) -> dict[Operator, float]:
    whole = sum(operators.values())
    return {InRole(operator, role): weight / whole / len(Role) for operator, weight in operators.items() if weight}


def _with_edits_as_teacher(mix: OperatorMix) -> tuple[OperatorMix, Weights]:
    """Take the operators that need no model out of the fixed shares. Those shares become their weights."""
    usual, fixed = PRESETS[NO_MODEL_PRESET]["edits"], dict(mix.fixed)
    taken = dict(fixed.pop(f"edits.{name}") for name in usual)
    if not any(taken.values()):
        taken = {operator: usual[operator.name] for operator in taken}
    return replace(mix, fixed=fixed), taken
