"""K-Search's tree of plans: which is next, when one has ended, and how the model's revisions change them."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skerry.evolve.config.method_settings import Plans
from skerry.evolve.gains import GainScale
from skerry.evolve.operators.steps.answers import number_in
from skerry.evolve.types import Attempt, Program

FIRST_PLANS = 3
_STORED = ("id", "parent", "action", "promise", "difficulty", "rating", "ended", "reviewed", "deleted")
_SHOWN_OF_EACH_KIND, _SHOWN_CHARACTERS = 8, 300
_STAND_INS = (
    "Find the part of the program that limits its score most, and replace it with a better method.",
    "Keep the program's method, and tune its parameters and details.",
    "Add a step that refines the result that the program has now.",
)


@dataclass
class Plan:
    """A node of the tree. One without a parent is a program that came from elsewhere, such as the seed."""

    id: int
    parent: int | None
    action: str
    promise: float = 0.5
    difficulty: float = 3
    rating: float = 5
    ended: bool = False
    reviewed: bool = False  # whether the model has seen how it ended
    deleted: bool = False
    program: Program | None = None  # the best of its tries
    latest: Attempt | None = field(default=None, repr=False)
    tries: int = 0
    tries_since_best: int = 0
    tries_behind: int = 0
    in_flight: int = 0
    is_of_earlier_epoch: bool = False

    def stored(self) -> dict[str, Any]:
        """What the journal keeps. The counts of a plan that has not ended follow from the stored attempts."""
        return {name: getattr(self, name) for name in _STORED} | {"program": self.program and self.program.id}


class PlanTree:
    """The plans of one island. `save` is called with each plan that changes."""

    def __init__(self, settings: Plans, plans: Sequence[Plan], save: Callable[[Plan], None]) -> None:
        self._settings, self._save = settings, save
        self.plans = {plan.id: plan for plan in plans}

    @property
    def leader(self) -> Plan | None:
        """The ended plan with the best program."""
        return max(self._attached(), key=_fitness, default=None)

    @property
    def unreviewed(self) -> list[Plan]:
        """The plans that have ended since the last revision."""
        return [plan for plan in self.plans.values() if plan.ended and not plan.reviewed]

    def base(self, plan: Plan) -> Program | None:
        """The program that a plan changes, once there is one. An ancestor that ended without one is passed over."""
        while plan.parent is not None and (plan := self.plans[plan.parent]).ended:
            if plan.program:
                return plan.program
        return None

    def next(self) -> Plan | None:
        """The open plan to try. Groups in flight spread over the plans, and one that was begun is finished first."""
        ready = (plan for plan in self.plans.values() if not plan.ended and not self._is_spent(plan))
        return min(filter(self.base, ready), key=self._priority, default=None)

    def add_root(self, program: Program) -> None:
        """Let plans start from a program that no plan made."""
        action = "A program that was made without a plan."
        self._add(Plan(len(self.plans), None, action, ended=True, reviewed=True, program=program))

    def note_try(self, plan: Plan, attempts: Sequence[Attempt], programs: Sequence[Program], gains: GainScale) -> None:
        """Count a group's attempts as one try. `programs` are those of them that scored."""
        best, base = max(programs, key=lambda program: program.fitness, default=None), self.base(plan)
        plan.latest = next(attempt for attempt in reversed(attempts) if not best or attempt.id == best.id)
        plan.tries, plan.tries_since_best = plan.tries + 1, plan.tries_since_best + 1
        if best and best.fitness > _fitness(plan):
            if gains.is_gain(best, _fitness(plan)):
                plan.tries_since_best = 0
            plan.program = best
        plan.tries_behind = plan.tries_behind + 1 if base and -math.inf < _fitness(plan) <= base.fitness else 0

    def end_if_spent(self, plan: Plan) -> None:
        """Attach the plan's best program, even one that is worse than its parent, when its last try is in."""
        if not plan.ended and not plan.in_flight and self._is_spent(plan):
            plan.ended = True
            self._save(plan)

    def end_with_epoch(self, plan: Plan, survivors: Iterable[Program]) -> None:
        """Tries of two epochs cannot be compared, so a plan that was begun ends with the best that has survived."""
        plan.is_of_earlier_epoch = True
        if not plan.ended:
            plan.ended, plan.program = True, max(survivors, key=lambda program: program.fitness, default=None)
            self._save(plan)

    def withdraw(self, plan: Plan) -> None:
        """Delete a plan that led to a rejected program, with the open plans that were to build on it."""
        plan.program = plan.latest = None
        plan.ended = plan.reviewed = plan.deleted = True
        self._save(plan)
        for later in self.plans.values():
            if later.parent == plan.id and not later.ended:
                self.withdraw(later)

    def revise(self, records: Sequence[Mapping[str, str]], seen: Sequence[Plan]) -> int:
        """Apply the model's revision, which it made knowing how the plans in `seen` ended.

        A plan is then open. Returns how many general plans had to stand in for the model's.
        """
        is_first = all(plan.parent is None for plan in self.plans.values())
        room, leader = max(self._settings.additions, FIRST_PLANS * is_first), self.leader
        assert leader
        added: list[Plan] = []
        for record in records:
            text, named = record["plan"], self._named(record, "id")
            parent = self._named(record, "after") or self._named(record, "parent") or leader
            if named and named.action.startswith(text):  # A new plan may come with a number that is taken.
                self._change(named, record)
            elif text and len(added) < room and not self._has(text, parent):
                added.append(self._add(_rated(Plan(len(self.plans), parent.id, text), record)))
        written = len(added)
        while len(added) < FIRST_PLANS * is_first or not self.next():
            action = _STAND_INS[len(self.plans) % len(_STAND_INS)]
            added.append(self._add(Plan(len(self.plans), leader.id, action, promise=0)))
        for plan in seen:
            plan.reviewed, plan.latest = True, None
            self._save(plan)
        return len(added) - written

    def describe(self) -> str:
        """The best plans, the latest to end and the most promising open ones, a line for each."""
        ended = [plan for plan in self.plans.values() if plan.ended and not plan.deleted]
        waiting = sorted((plan for plan in self.plans.values() if not plan.ended), key=self._priority)
        kinds = self.unreviewed, sorted(self._attached(), key=_fitness, reverse=True), ended[::-1], waiting
        shown = sorted({plan.id for kind in kinds for plan in kind[:_SHOWN_OF_EACH_KIND]})
        return "\n".join(_line(self.plans[id]) for id in shown)

    def _attached(self) -> list[Plan]:
        return [plan for plan in self.plans.values() if plan.ended and plan.program]

    def _is_spent(self, plan: Plan) -> bool:
        return max(plan.tries_since_best, plan.tries_behind) >= self._settings.patience

    def _priority(self, plan: Plan) -> tuple[float, ...]:
        is_hard = plan.difficulty > self._settings.difficulty
        return is_hard and not plan.tries, plan.in_flight, not plan.tries, -plan.promise, plan.difficulty, -plan.rating

    def _named(self, record: Mapping[str, str], key: str) -> Plan | None:
        return self.plans.get(int(number_in(record, key, -1, -1, sys.maxsize)))

    def _has(self, action: str, parent: Plan) -> bool:
        return any(plan.action == action and plan.parent == parent.id for plan in self.plans.values())

    def _add(self, plan: Plan) -> Plan:
        self.plans[plan.id] = plan
        self._save(plan)
        return plan

    def _change(self, plan: Plan, record: Mapping[str, str]) -> None:
        if plan.ended or plan.tries or plan.in_flight:
            return
        if record.get("delete", "").lower() in ("true", "yes", "1"):
            plan.ended = plan.reviewed = plan.deleted = True
        self._save(_rated(plan, record))


def _fitness(plan: Plan) -> float:
    return plan.program.fitness if plan.program else -math.inf


def _rated(plan: Plan, record: Mapping[str, str]) -> Plan:
    promise = number_in(record, "promise", plan.promise, 0, 100)
    plan.promise = promise / (1 if promise <= 1 else 10 if promise <= 10 else 100)  # Models also give 7, or 70%.
    plan.difficulty = number_in(record, "difficulty", plan.difficulty, 1, 5)
    plan.rating = number_in(record, "rating", plan.rating, 0, 10)
    return plan


def _line(plan: Plan) -> str:
    if not plan.ended:
        state = f"open, promise {plan.promise:g}, difficulty {plan.difficulty:g}, rating {plan.rating:g}"
        state = "being tried" if plan.tries or plan.in_flight else state
    elif plan.program:
        state = f"scored {plan.program.score:.12g}"
    elif plan.is_of_earlier_epoch or plan.parent is None:
        state = "its program, if any, was not kept when the objective changed"
    else:
        state = "too hard, as no try gave a valid program"
    after = "" if plan.parent is None else f", after {plan.parent}"
    return f"- Plan {plan.id}{after} ({state}): {plan.action[:_SHOWN_CHARACTERS]}"
