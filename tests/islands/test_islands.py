import math
from collections import Counter
from random import Random

import pytest

from skerry.evolve.config.loading import validate
from skerry.evolve.origin import Origin
from skerry.evolve.search.bandits import Bandit, RecordedChoices
from skerry.evolve.types import Credit
from skerry.islands.archipelago import Archipelago
from skerry.islands.selection import Rules
from skerry.islands.topology import neighbours
from support.tools import program

FITNESSES = [3.0, 2.8, 2.5, 2.4, 2.0, 1.0, 0.9, 0.5, 0.2, 0.0]


def archipelago(examples_from="island", **islands):
    population = Archipelago(validate({"islands": islands, "samples": 10, "prompt": {"examples_from": examples_from}}))
    population.admit(program(0, 0.0, None))
    return population


def rules_and_island(**islands):
    population = archipelago(count=1, **islands)
    for id, fitness in enumerate(FITNESSES[:-1], 1):
        population.admit(program(id, fitness))
    return Rules(validate({"islands": islands}).islands, population.tree), population.islands[0], population.tree


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize(
    ("rule", "weights"),
    [
        ("uniform", [1] * 10),
        ("boltzmann", [math.exp(-rank / (0.5 * math.sqrt(10))) for rank in range(10)]),
        ("power-law", [1 / (1 + rank) for rank in range(10)]),
        ("softmax", [math.exp(fitness / 0.5) for fitness in FITNESSES]),
        ("top-softmax", [math.exp(fitness / 0.5) for fitness in FITNESSES[:5]] + [0] * 5),
        # The median is 1.5 and its absolute deviation 1. The best program has one child.
        ("weighted", [sigmoid(10 * (fitness - 1.5)) / (1 + (fitness == 3)) for fitness in FITNESSES]),
    ],
)
def test_rules_follow_their_formulas(rule, weights):
    rules, island, tree = rules_and_island(temperature=0.5, patience=0)
    tree.credit(Credit(20, 1, 3.0, None, Origin()))
    rng, draw = Random(0), rules.named(rule)
    counts = Counter(draw(island, rng) for _ in range(10_000))
    assert [counts[rank] / 10_000 for rank in range(10)] == pytest.approx(
        [w / sum(weights) for w in weights], abs=0.015
    )


def test_puct_leaves_a_program_whose_children_fail():
    rules, island, tree = rules_and_island(temperature=1)
    assert rules.puct(island, Random(0)) == 0
    tree.credit(Credit(20, 1, 3.0, None, Origin()))
    # 3 + b * 10/55 / 2 against 2.8 + b * 9/55, with b = 0.91 * 3 * sqrt(2): 3.35 against 3.43.
    assert rules.puct(island, Random(0)) == 1
    tree.credit(Credit(21, 9, 0.2, 9.0, Origin()))
    assert rules.puct(island, Random(0)) == 8


def test_a_bandit_tries_every_arm_and_then_favours_the_gainful():
    bandit, rng, picks = Bandit(), Random(0), []
    for _ in range(300):
        picks.append(arm := bandit.pick(["a", "b", "c"], rng))
        bandit.reward(arm, 0.01 * (arm == "b"))
    assert set(picks[:3]) == {"a", "b", "c"}
    assert picks.count("b") > 200


def test_short_programs_are_favoured_within_a_cluster():
    population = archipelago(count=1, elite_share=0, temperature=0.01)
    population.admit(program(1, 1.0, source="x" * 100))
    population.admit(program(2, 1.0, source="x" * 110))
    ids = Counter(population.select(RecordedChoices(Random(seed)), 1, 0).parents[0].id for seed in range(2000))
    assert ids[2] / ids[1] == pytest.approx(1 / math.e, abs=0.06)


def test_migration_at_every_step_clones_nothing():
    population = archipelago(count=3, migration_interval=1, topology="complete")
    population.admit(program(1, 5.0))
    for id in range(2, 50):
        population.admit(program(id, -1.0, id % 3, signature="alike"))
    for island in population.islands:
        assert [member.id for member in island.members.values() if member.fitness == 5] == [1]


def test_a_cap_of_three_keeps_the_best_of_negative_scores():
    population, rng, best = Archipelago(validate({"islands": {"count": 1, "population": 3}})), Random(0), -99.0
    population.admit(program(0, best, None))
    for id in range(1, 200):
        population.admit(child := program(id, -rng.uniform(1, 50)))
        best = max(best, child.fitness)
        assert population.islands[0][0].fitness == best
        assert len(population.islands[0].members) <= 3


def test_a_reset_refounds_the_weaker_half():
    population = archipelago(count=2, reset_interval=3)
    moves = [move for id, island in ((1, 0), (2, 0), (3, 1)) for move in population.admit(program(id, id, island))]
    assert [(move.kind, move.program, move.destination) for move in moves] == [("reset", 3, 0)]
    assert list(population.islands[0].members) == [3]


def test_a_fitter_program_takes_over_its_cell():
    population = Archipelago(validate({"islands": {"count": 1, "niches": "grid", "features": ["size"], "bins": 2}}))
    for id, fitness, size in ((0, 0.0, 0), (1, 1.0, 10), (2, 2.0, 9), (3, 0.5, 8), (4, 0.1, 1)):
        population.admit(program(id, fitness, 0 if id else None, metrics={"size": size}))
    assert {cell: best.id for cell, best in population.islands[0].cells().items()} == {(0,): 4, (1,): 2}


def test_a_batch_enters_together():
    population = archipelago(count=1, batch=3)
    sizes = [(population.admit(program(id, id)), len(population.islands[0]))[1] for id in range(1, 5)]
    assert sizes == [1, 1, 4, 4]


@pytest.mark.parametrize(("source", "shown"), [("ancestors", {0, 1}), ("branches", {2})])
def test_examples_come_from_the_right_part_of_the_tree(source, shown):
    population = archipelago(source, count=1, elite_share=0, temperature=0.001)
    for id, parent in ((1, 0), (2, 0), (3, 1)):
        population.admit(program(id, id))
        population.tree.credit(Credit(id, parent, parent, id, Origin()))
    _, (parent,), examples = population.select(RecordedChoices(Random(0)), 1, 3)
    assert (parent.id, {example.id for example in examples}) == (3, shown)


@pytest.mark.parametrize(
    ("topology", "from_hub", "from_last"),
    [("ring", [1], [0]), ("two-way-ring", [1, 3], [0, 2]), ("complete", [1, 2, 3], [0, 1, 2]),
     ("star", [1, 2, 3], [0]), ("inward-star", [], [0]), ("outward-star", [1, 2, 3], [])],
)  # fmt: skip
def test_topologies(topology, from_hub, from_last):
    assert (neighbours(topology, 0, 4), neighbours(topology, 3, 4)) == (from_hub, from_last)


@pytest.mark.parametrize(("patience", "temperature"), [(0, 0.05), (4, 0.05 * (1 + 2**2)), (1, 2)])
def test_a_stagnant_island_warms_until_its_best_improves(patience, temperature):
    rules, island, _ = rules_and_island(temperature=0.05, patience=patience, parsimony=0)
    rng = Random(0)

    def share_of_the_best():
        return [rules.boltzmann(island, rng) for _ in range(4000)].count(0) / 4000

    assert island.stagnation == 8
    weights = [math.exp(-rank / (temperature * math.sqrt(10))) for rank in range(10)]
    assert share_of_the_best() == pytest.approx(1 / sum(weights), abs=0.03)
    island.add(program(20, 9.0), "new")
    assert share_of_the_best() > 0.99


@pytest.mark.parametrize(("parsimony", "gain", "rank"), [(1, 0.1, 1), (1, 3, 0), (0, 0.1, 0)])
def test_a_longer_program_leads_only_if_its_gain_pays_for_its_length(parsimony, gain, rank):
    population = archipelago(count=1)
    for id, fitness in enumerate([5 + gain, 5, 4, 3], 1):
        population.admit(program(id, fitness, source="x" * (20 if id == 1 else 10)))
    # Twice the length costs ln 2 times the distance from the best to the median: 0.76 and 2.77.
    rules = Rules(validate({"islands": {"parsimony": parsimony, "temperature": 1e-6}}).islands, population.tree)
    assert rules.boltzmann(population.islands[0], Random(0)) == rank


def test_ruined_programs_do_not_raise_the_cost_of_length():
    population = archipelago(count=1)
    for id, (fitness, length) in enumerate([(1, 7), (-30, 6), (-31, 6), (-32, 6)], 1):
        population.admit(program(id, fitness, source="x" * length))
    rules = Rules(validate({"islands": {"temperature": 1e-6, "parsimony": 1}}).islands, population.tree)
    assert rules.boltzmann(population.islands[0], Random(0)) == 0


def parents_drawn(population, count):
    return Counter(population.select(RecordedChoices(Random(seed)), 1, 0).parents[0].id for seed in range(count))


def test_a_record_is_the_next_parent_and_stays_a_frequent_one_at_any_length():
    population, rng = archipelago(), Random(0)
    for id in range(1, 400):
        population.admit(program(id, rng.uniform(2.5, 2.6), id % 4, source="x" * 1000))
    parents_drawn(population, 1)
    population.admit(program(400, 2.62, 1, source="x" * 50_000))
    assert parents_drawn(population, 1) == {400: 1}
    assert parents_drawn(population, 2000)[400] > 0.05 * 2000


@pytest.mark.parametrize("seed", range(5))
def test_by_default_several_lines_stay_alive_over_a_few_hundred_samples(seed):
    population, rng, parents, shared = archipelago(), Random(seed), Counter(), 0
    for id in range(1, 301):
        island, (parent,), _ = population.select(RecordedChoices(rng), 1, 0)
        parents[parent.id] += 1
        population.admit(program(id, parent.fitness + rng.gauss(-1.5, 1), island))
        shared += len({island[0].id for island in population.islands}) == 1
    assert max(parents.values()) < 300 / 2
    assert max(parents_drawn(population, 1000).values()) < 1000 / 2
    assert shared < 300 / 2


def test_length_breaks_a_tie_and_nothing_else():
    population = archipelago(count=1)
    for id, (fitness, length) in enumerate([(1, 90), (1, 80), (1.001, 9000)], 1):
        population.admit(program(id, fitness, source="x" * length, signature=str(id)))
    assert [member.id for member in population.islands[0][:3]] == [3, 2, 1]
