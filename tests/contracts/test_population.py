"""What every `Population` does: the islands under each strategy, as that strategy's methods wrap them."""

from random import Random

import pytest

from skerry import Problem
from skerry.engine.build import Blueprint
from skerry.engine.job import Job
from skerry.evolve.config.loading import validate
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.origin import Origin
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.types import Credit
from support.tools import program


@pytest.fixture(params=STRATEGIES)
def new_population(request, out):
    def make():
        blueprint = Blueprint(Job(Problem("x = 0\n", len), out, validate({"strategy": request.param}), {}))
        population = blueprint.new_population()
        for method in blueprint.methods:
            population = method.wrap(population)
        return population

    return make


def filled(population):
    rng, islands = Random(0), len(population.islands)
    population.admit(program(0, 0.0, None))
    for id in range(1, 121):
        population.admit(child := program(id, rng.random(), id % islands, parent=id // 2, cases={"a": rng.random()}))
        population.credit(Credit(id, child.parent, 0.0, child.fitness, Origin()))
    return population


def selections(population):
    return [population.select(RecordedChoices(Random(seed)), 2, 2) for seed in range(30)]


def test_there_is_a_parent_as_soon_as_any_program_has_scored(new_population):
    population = new_population()
    assert not any(selection.parents for selection in selections(population))
    population.admit(first := program(1, 0.5))
    assert {tuple(parent.id for parent in selection.parents) for selection in selections(population)} == {(first.id,)}


def test_a_selection_has_different_programs_and_no_more_than_were_asked_for(new_population):
    population = filled(new_population())
    for island, parents, examples in selections(population):
        assert 0 <= island < len(population.islands) and 1 <= len(parents) <= 2 and len(examples) <= 2
        assert len({one.id for one in parents + examples}) == len(parents + examples)


def test_an_islands_leaders_are_its_members_with_the_fittest_first(new_population):
    for island in filled(new_population()).islands:
        leaders = island.leaders(5)
        assert leaders[0].fitness == max(one.fitness for one in island.members.values())
        assert len(leaders) <= 5 and all(one.id in island.members for one in leaders)


def test_the_same_programs_in_the_same_order_restore_it(new_population):
    assert selections(filled(new_population())) == selections(filled(new_population()))
