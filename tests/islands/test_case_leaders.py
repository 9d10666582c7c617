"""Selection by the scores of single cases."""

import sys
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.cases import MAX_CASES, Cases
from skerry.evolve.config.loading import validate
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.types import Direction
from skerry.islands.archipelago import Archipelago
from skerry.islands.cases import CaseLeaders
from support.tools import program


def scoring(id, fitness, cases, island=0):
    return program(id, fitness, island, signature=str(id), cases=Cases(dict(zip("abcdefgh", cases, strict=False))))


def leaders_of(*programs, direction=Direction.MAXIMIZE):
    leaders = CaseLeaders(direction)
    for one in programs:
        leaders.add(one)
    return leaders


def first_parents(population, draws):
    return Counter(population.select(RecordedChoices(Random(seed)), 1, 0).parents[0].id for seed in range(draws))


class Weights(Random):
    def choices(self, population, weights):
        self.seen = dict(zip(population, weights, strict=True))
        return population[:1]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.lists(st.none() | st.integers(-2, 2), max_size=5)), max_size=12),
    st.sampled_from(Direction),
)
def test_the_fittest_leader_of_each_case_is_kept_and_weighted_by_the_cases_that_it_leads(rows, direction):
    programs = [scoring(id, *row) for id, row in enumerate(rows)]
    leading = []
    for name in "abcde":
        scores = {one.id: direction.fitness(one.cases[name]) for one in programs if one.cases.get(name) is not None}
        leading += [[id for id in scores if scores[id] == max(scores.values())]] * bool(scores)
    kept = {max(ids, key=lambda id: programs[id].fitness) for ids in leading}

    leaders = leaders_of(*programs, direction=direction)
    assert set(leaders.programs) == kept
    if kept:
        leaders.draw(rng := Weights())
        assert rng.seen == {id: sum(id in ids for ids in leading) for id in kept}


@pytest.mark.parametrize(("strategy", "share"), [("gepa", 0.25), ("islands", 0.9 * 0.25 * 0.25), ("funsearch", 0)])
def test_a_specialist_outlives_eviction_and_resets(strategy, share):
    islands = {"population": 4, "count": 2, "reset_interval": 5, "archive": 1}
    population = Archipelago(validate({"strategy": strategy, "islands": islands}))
    population.admit(scoring(0, 0, [0, 0, 0, 0], None))
    population.admit(scoring(1, -5, [9, -9, -9, -9]))
    for id in range(2, 40):
        population.admit(scoring(id, id, [1, id, id, id], id % 2))
    assert not any(1 in island.members for island in population.islands)
    assert first_parents(population, 3000)[1] / 3000 == pytest.approx(share, rel=0.2)


def test_a_leader_and_its_mate_stay_on_their_own_island():
    population = Archipelago(validate({"strategy": "gepa", "islands": {"count": 2, "migration_interval": 0}}))
    population.admit(scoring(0, 0, [0] * 4, None))
    for id in range(1, 5):
        population.admit(scoring(id, 1, [case == id for case in range(1, 5)], id % 2))
    selections = [population.select(RecordedChoices(Random(seed)), 2, 0) for seed in range(100)]
    assert all(parent.island in (None, one.island) for one in selections for parent in one.parents)
    assert {frozenset(parent.id for parent in one.parents) for one in selections} >= {frozenset({1, 3})}


@pytest.mark.parametrize("direction", Direction)
def test_the_weakest_cases_are_those_furthest_behind_and_those_that_nobody_solves(direction):
    turned = direction.fitness
    parent = scoring(1, 1, [*map(turned, [9, 8, 7, 0, 5, 9]), None])
    leaders = leaders_of(parent, scoring(2, 0, map(turned, [9, 20, 8, 0, 5, 1])), direction=direction)
    assert leaders.weakest(parent, 4, Random(0)) == [
        ("b", turned(8), turned(20)),
        ("c", turned(7), turned(8)),
        ("g", None, None),
        ("d", 0, None),
    ]
    assert {case.name for case in leaders.weakest(parent, 99, Random(0))} == set("bcdeg")
    assert leaders.weakest(parent, 0, Random(0)) == []


def test_every_failed_case_gets_its_turn():
    leaders = leaders_of(parent := scoring(1, 1, [0, 0, 0, 0, 0, 1]))
    assert {leaders.weakest(parent, 1, Random(seed))[0].name for seed in range(50)} == set("abcde")


def test_cases_with_ever_new_names_do_not_keep_every_program():
    tables = ({f"{id}/{case}": 1 for case in range(MAX_CASES // 2)} for id in range(4))
    assert len(leaders_of(*(program(id, 1, cases=Cases(table)) for id, table in enumerate(tables))).programs) == 2


def test_the_work_of_a_selection_grows_neither_with_the_cases_nor_with_the_programs():
    def calls(programs, cases):
        population, rng, events = Archipelago(validate({"strategy": "gepa"})), Random(0), []
        for id in range(programs):
            population.admit(program(id, rng.random(), cases=Cases({str(n): rng.random() for n in range(cases)})))
        sys.setprofile(lambda *_: events.append(None))
        try:
            first_parents(population, 30)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(500, 200) < 1.5 * calls(20, 5)
