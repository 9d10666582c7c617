"""A negligible gain counts for nothing in the search, and is still exported."""

from itertools import count
from random import Random

import pytest

import skerry
from skerry.evolve.config.loading import validate
from skerry.evolve.methods.teacher.bandit import TeacherBandit
from skerry.evolve.origin import OPERATOR, Origin, Role
from skerry.evolve.search.bandits import Bandits, RecordedChoices
from skerry.evolve.types import Credit, Program
from skerry.islands.archipelago import Archipelago
from support.server import rewrite

GAINS = [1, 2, 3]


def run(problem, out, values, samples):
    options = {"concurrency": 1, "workers": 1, "stop": {"plateau": 10}, "quiet": True}
    return skerry.run(problem, out, model=lambda _: rewrite(next(values)), samples=samples, **options)


def nudges():
    yield from GAINS
    yield from (3 + 1e-6 * step for step in count(1))


def test_nudges_do_not_hold_off_a_plateau_and_the_best_of_them_is_exported(problem, out):
    stopped = run(problem, out, nudges(), 100)
    assert (stopped.status()["stopped"], stopped.status()["samples"]) == ("plateau", 13)
    assert stopped.best()[0].score == 3 + 1e-6 * 10
    assert (out / "export" / "rank-1.py").read_text() == stopped.best()[0].source


def test_a_resume_counts_the_plateau_from_the_last_real_gain(problem, out):
    run(problem, out, values := nudges(), 8)
    assert run(problem, out, values, 100).status()["samples"] == 13


def test_small_gains_that_add_up_are_no_plateau(problem, out):
    values = iter([*GAINS, *(3 + 0.01 * step for step in range(1, 40))])
    climbing = run(problem, out, values, 40)
    assert climbing.status()["stopped"] == "samples"


@pytest.fixture
def population():
    """One island, whose best program has been nudged 40 times."""
    population = Archipelago(validate({"islands": {"count": 1, "record_share": 1e-9, "elite_share": 0}}))
    for id, fitness in enumerate([0, *GAINS]):
        population.admit(Program(id, "x", fitness, fitness, str(id), 0 if id else None, parent=id - 1))
    population.select(RecordedChoices(Random(0)), 1, 0)
    for id in range(4, 44):
        population.admit(Program(id, "x + 0.000001", 3 + 1e-6 * id, 3 + 1e-6 * id, str(id), 0, parent=3))
    return population


def test_near_copies_neither_fill_the_top_ranks_nor_renew_an_islands_patience(population):
    (island,) = population.islands
    assert [program.id for program in island] == [3, 2, 1, 0]
    assert island.stagnation == 40


def test_a_negligible_record_is_not_the_next_parent(population):
    assert population.select(RecordedChoices(Random(1)), 1, 0).parents[0].id != 43


def test_the_bandits_get_nothing_for_a_negligible_gain():
    bandits, teaching = Bandits(["operator"], 0), TeacherBandit(1, 0, student_learns=False)
    for id in range(20):
        for listener in (bandits.credit, teaching.credit):
            listener(Credit(id, 0, 3, 3.001, Origin({OPERATOR: "nudging"}, Role.STUDENT), negligible=0.03))
            listener(Credit(id, 0, 3, None, Origin({OPERATOR: "failing"}, Role.TEACHER)))
    bounds = bandits.by_topic["operator"].bounds(["nudging", "failing"])
    assert bounds["nudging"] == pytest.approx(bounds["failing"], rel=0.01)
    assert teaching.share(Role.STUDENT) == pytest.approx(0.5, abs=0.01)
