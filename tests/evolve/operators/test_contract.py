"""What every operator must do."""

from random import Random

import pytest

from skerry import Problem, Settings
from skerry.evolve.code.blocks import Layout
from skerry.evolve.operators import registry
from skerry.evolve.operators.prompted import Briefing
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model
from skerry.evolve.types import Completion
from support.operators import Greedy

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
    edits, prompt = {"constants": 0.1, "expression": 0.1}, {"operators": {f"{tmp_path}/own.py:halve": 1}}
    problem, settings, completing = (
        Problem(SEED, len),
        Settings(edits=edits, prompt=prompt),
        request.param == "completion",
    )

    def make():
        briefing = Briefing(Prompts(problem, settings), settings.prompt, problem.filename)
        models = [Model("scripted", Scripted(), 4, completing)]
        prompted = registry.model_operators(registry.tasks_of(settings.prompt), models, briefing, [])
        operators = {one.name: one for one in registry.share_samples(settings.edits, problem, prompted, [mutate])}
        assert set(operators) == set(NAMES) - {"completion"}
        return operators["diff" if completing else request.param]

    return make


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_group_has_at_least_one_child_and_no_more_than_it_was_given(make_operator, size):
    search, operator = Greedy(SEED, "-loss()"), make_operator()
    for seed in range(12):
        before = len(search.children)
        search.turn(operator, seed, size)
        assert 1 <= len(search.children) - before <= size


def test_children_differ_from_their_parent_only_in_its_editable_text(make_operator):
    search = Greedy(SEED, "-loss()")
    search.search(make_operator(), 40)
    sources = {child.source for child in search.children if child.source}
    assert len(sources - {SEED}) > 30
    assert {Layout.of(source).frame for source in sources} == {Layout.of(SEED).frame}
    assert all((child.fingerprint is None) == (child.rejection is not None) for child in search.children)


def test_a_proposal_names_an_operator_and_parents_of_its_island(make_operator):
    search, operator = Greedy(SEED, "-loss()"), make_operator()
    for seed in range(6):
        proposal = search.turn(operator, seed)
        assert proposal.operator in (operator.name, "rewrite", "continue")
        assert proposal.parents
        assert all(parent.id in search.population.islands[proposal.island].members for parent in proposal.parents)
        assert bool(proposal.model) == bool(proposal.prompt.user)


def test_all_randomness_comes_from_the_seeds_that_it_is_given(make_operator):
    def children(first_seed):
        search, operator = Greedy(SEED, "-loss()"), make_operator()
        for seed in range(first_seed, first_seed + 4):
            search.turn(operator, seed, 6)
        return [child.source for child in search.children]

    assert children(0) == children(0) != children(50)
