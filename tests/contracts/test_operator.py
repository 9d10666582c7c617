"""What every operator must do."""

from contextlib import ExitStack
from itertools import count
from random import Random

import pytest

from skerry import Problem, Settings
from skerry.engine.build import Blueprint
from skerry.engine.job import Job
from skerry.evolve.code.blocks import Layout
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.operators.steps.base import Draft
from skerry.evolve.protocols import Model
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Completion
from support.operators import Greedy, score_of
from support.tools import program

SEED = """import math
LIMIT = 2.5 * 4
# EVOLVE-BLOCK-START
def f(x):
    return 0.5 * x + 1.5
# EVOLVE-BLOCK-END
def loss():
    return sum((f(x) - 3.0 * math.sin(x)) ** 2 for x in (0.1, 0.7, 1.9))
"""
NAMES = ["diff", "rewrite", "crossover", "halve", "completion", "constants", "expression", "mutate"]
NAMES += ["plan", "research", "blocks"]
TWO_BLOCKS = SEED.replace("LIMIT = 2.5 * 4\n", "# EVOLVE-BLOCK-START\nLIMIT = 2.5 * 4\n# EVOLVE-BLOCK-END\n")


def search_for(operator):
    """Recombination needs several blocks, and programs that differ in them."""
    if operator.name != "blocks":
        return Greedy(SEED, "-loss()")
    search = Greedy(TWO_BLOCKS, "-loss()", operator.wrap)
    for number in range(1, 25):
        source = TWO_BLOCKS.replace("* 4", f"* {number}.5").replace("+ 1.5", f"+ {number}.25")
        search.population.admit(program(-number, score_of(source, "-loss()"), source=source))
    return search


class Scripted:
    def fits(self, prompt):
        return True

    async def sample(self, proposal, count):
        """One reply at a time, as from a server that ignores `n`."""
        number, prefill = Random(f"{proposal.seed}/{count}").random(), proposal.prompt.prefill
        rest = f"\n    return {number}\n" if prefill.endswith((":", "\n")) else f" {number}\n"
        return [Completion(prefill + rest if prefill else f"```python\ndef f(x):\n    return {number}\n```")]


def mutate(parents, rng):
    return parents[0].source.replace("return ", f"return {rng.random()} + ", 1)


@pytest.fixture(params=NAMES)
def make_operator(request, tmp_path):
    (tmp_path / "own.py").write_text("def halve(parent, rng):\n    return 'Halve it.'")
    edits = {"constants": 0.1, "expression": 0.1, "blocks": 0.1}
    prompt, stack, runs = {"operators": {f"{tmp_path}/own.py:halve": 1}}, ExitStack(), count()
    problem, settings, completing = (
        Problem(SEED, len),
        Settings(edits=edits, prompt=prompt, plans={"share": 0.1}, research={"share": 0.1}),
        request.param == "completion",
    )

    def make():
        store = stack.enter_context(writing(tmp_path / f"run-{next(runs)}", problem.goal))
        blueprint = Blueprint(Job(problem, store.folder, settings, {}, operators=[mutate]))
        mix = blueprint.operator_mix(Ensemble(settings, [Model("scripted", Scripted(), 4, completing)], 1), store)
        operators = {one.name: one for one in mix.shares()}
        (lattice,) = (method for method in blueprint.methods if method.name == "lattice")
        lattice.wrap(None)
        operators["blocks"].wrap = lattice.wrap
        assert set(operators) == set(NAMES) - {"completion"}
        return operators["diff" if completing else request.param]

    with stack:
        yield make


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_group_has_at_least_one_child_and_no_more_than_it_was_given(make_operator, size):
    search = search_for(operator := make_operator())
    for seed in range(12):
        before = len(search.children)
        search.turn(operator, seed, size)
        assert 1 <= len(search.children) - before <= size


def test_children_differ_from_their_parent_only_in_its_editable_text(make_operator):
    search = search_for(operator := make_operator())
    search.search(operator, 40)
    sources = {child.source for child in search.children if child.source}
    assert len(sources - {SEED}) > 30
    assert {Layout.of(source).frame for source in sources} == {Layout.of(search.seed_program.source).frame}
    assert all((child.fingerprint is None) == (child.rejection is not None) for child in search.children)


def test_a_proposal_names_an_operator_and_parents_of_its_island(make_operator):
    search = search_for(operator := make_operator())
    for seed in range(6):
        proposal = search.turn(operator, seed)
        # A draft has its coder's name until a plan or an idea has been written for it.
        assert proposal.operator in (operator.name, "rewrite", "continue", *["diff"] * isinstance(proposal, Draft))
        assert proposal.parents
        assert all(parent.id in search.population.islands[proposal.island].members for parent in proposal.parents)
        assert bool(proposal.model) == bool(proposal.prompt.user)


def test_all_randomness_comes_from_the_seeds_that_it_is_given(make_operator):
    def children(first_seed):
        search = search_for(operator := make_operator())
        for seed in range(first_seed, first_seed + 4):
            search.turn(operator, seed, 6)
        return [child.source for child in search.children]

    assert children(0) == children(0) != children(50)
