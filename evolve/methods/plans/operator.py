"""The `plan` operator, which is K-Search."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain
from random import Random

from skerry.evolve.code.blocks import editable_text
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.gains import GainScale
from skerry.evolve.methods.plans.tree import FIRST_PLANS, Plan, PlanTree
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.steps.answers import records_in
from skerry.evolve.operators.steps.base import Draft, SteppedOperator
from skerry.evolve.origin import SELECTION, Topic
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Group
from skerry.evolve.store.choices import groups_by_choice, origin_of
from skerry.evolve.types import Attempt, Program

TOPIC = Topic("plan")
_FORMAT = """Write no code. Give one JSON object on a line for each new plan, with these keys:
- "plan": one specific change, in a sentence or two
- "after": the number of the plan whose program it changes
- "promise": its chance of improving the score, from 0 to 1
- "difficulty": from 1 to 5
- "rating": its worth in the long run, from 0 to 10"""
_CHANGES = """To rate an open plan anew, give its "id" and the new numbers. To delete one, give its "id" and \
"delete": true. Split a plan that is too hard into easier ones."""
_TOO_FEW = "The model wrote too few plans that could be read, so general ones stand in for them."


class PlanOperator(SteppedOperator):
    """Has the model keep a tree of plans for each island. Each group is one try at an open plan."""

    name = "plan"

    def __init__(self, parts: OperatorParts, coders: Mapping[ModelMixture, float]) -> None:
        super().__init__(parts, coders)
        self._settings = parts.settings.plans
        self.questions = 1 / self._settings.patience
        self._trees: dict[int, PlanTree] = {}
        self._rejections_seen: Counter[int] = Counter()  # by island
        self._revising: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def _work(self, draft: Draft, group: Group) -> bool:
        tree, revising = self._tree(draft), self._revising[draft.island]
        if not tree.next() or (tree.unreviewed and not revising.locked()):
            async with revising:
                if (seen := tree.unreviewed) or not tree.next():
                    answer = await self._ask(draft, *self._opening(draft))
                    if tree.revise(records_in(answer, "plan"), seen):
                        draft.search.say_once("plans", _TOO_FEW)
        draft.check()
        plan = tree.next()
        assert plan
        # The tree chose the parent, so the selection that was drafted earns no credit.
        origin = draft.origin.without(SELECTION).with_pick(TOPIC, _mark(draft.island, plan))
        plan.in_flight += 1
        try:
            if fits := await self._code(draft, self._context(draft, tree, plan), group, origin):
                self._note_try(tree, plan, await group.finished(), draft.search.gains)
            else:
                plan.tries_since_best += 1
        finally:
            plan.in_flight -= 1
        tree.end_if_spent(plan)
        return fits

    def _opening(self, draft: Draft) -> tuple[PromptContext, str]:
        tree = self._tree(draft)
        leader = tree.leader
        assert leader and leader.program
        if len(tree.plans) == 1:
            request = f"Propose {FIRST_PLANS} different plans to improve it.\n\n{_FORMAT}"
        else:
            ended = "".join(f"Plan {plan.id} has just ended. " for plan in tree.unreviewed)
            most = self._settings.additions
            request = f"{ended}Revise the tree, adding up to {most} plans.\n\n{_FORMAT}\n\n{_CHANGES}"
        plans = f"The tree of plans:\n{tree.describe()}\n\nThe current program is that of plan {leader.id}."
        return self._about(draft, leader.program), f"{plans} {request}"

    def _context(self, draft: Draft, tree: PlanTree, plan: Plan) -> PromptContext:
        """A try edits the better of the plan's parent and its best so far, and sees how the latest try ended."""
        base, latest = tree.base(plan), plan.latest
        assert base
        current = plan.program if plan.program and plan.program.fitness > base.fitness else base
        aim = "Carry out this plan" if current is base else "The current program follows this plan. Do it better"
        context = replace(self._about(draft, current), plan=f"{aim}: {plan.action}")
        if not latest or latest.id == current.id:
            return context
        code = fenced(editable_text(latest.source), language_of(self._parts.problem.filename)) if latest.source else ""
        notes = [f"The latest try at the plan was attempt {latest.id}:\n{code}"] if code else []
        return replace(context, history=[latest], notes=(*context.notes, *notes))

    def _about(self, draft: Draft, program: Program) -> PromptContext:
        count, rng = self._parts.settings.prompt.cases, Random(draft.seed)
        cases = draft.search.population.weakest_cases(program, count, rng)
        return replace(draft.context, parents=[program], examples=(), history=(), weak_cases=cases)

    def _tree(self, draft: Draft) -> PlanTree:
        """The island's tree, which takes in a selected program that has overtaken it, such as a user's own."""
        draft.check()
        if draft.island not in self._trees:  # Only now have the attempts that a killed run left waiting been scored.
            self._trees[draft.island] = self._stored_tree(draft.island, draft.search.gains)
        tree, parent = self._trees[draft.island], draft.parents[0]
        if self._rejections_seen[draft.island] != draft.rejections:
            self._rejections_seen[draft.island] = draft.rejections
            self._withdraw(tree, draft.island, draft.search.rejections.withdrawn)
        best = leader.program if (leader := tree.leader) else None
        if not best or (parent.fitness > best.fitness and TOPIC not in origin_of(self._store, parent.id).picks):
            tree.add_root(parent)
        return tree

    def _withdraw(self, tree: PlanTree, island: int, ids: Set[int]) -> None:
        tries = groups_by_choice(self._store, TOPIC)
        for plan in tree.plans.values():
            is_its_best = plan.program is not None and plan.program.id in ids
            if is_its_best or not ids.isdisjoint(chain(*tries.get(_mark(island, plan), []))):
                tree.withdraw(plan)

    def _stored_tree(self, island: int, gains: GainScale) -> PlanTree:
        store, topic = self._store, f"{TOPIC}/{island}"
        latest = {entry["id"]: entry for entry in store.entries(topic)}
        plans = [Plan(**entry | {"program": store.program(entry["program"])}) for entry in latest.values()]
        tree = PlanTree(self._settings, plans, lambda plan: store.add_entry(topic, plan.stored()))
        tries, epoch = groups_by_choice(store, TOPIC), store.record.epoch
        for plan in plans:
            groups = tries.get(_mark(island, plan), [])
            if groups and groups[0][0] <= epoch.after:
                tree.end_with_epoch(plan, filter(None, map(store.program, chain(*groups))))
            if not plan.ended:
                for ids in groups:
                    self._note_try(tree, plan, list(map(store.attempt, ids)), gains)
            tree.end_if_spent(plan)
        return tree

    def _note_try(self, tree: PlanTree, plan: Plan, attempts: Sequence[Attempt], gains: GainScale) -> None:
        if counted := [attempt for attempt in attempts if attempt.counts]:
            programs = (attempt.program(self._store.direction) for attempt in counted)
            tree.note_try(plan, counted, list(filter(None, programs)), gains)


def _mark(island: int, plan: Plan) -> str:
    """The pick by which a stored attempt is known as a try at this plan."""
    return f"{island}/{plan.id}"
