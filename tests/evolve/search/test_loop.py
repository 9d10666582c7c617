"""The coordinator, with fake parts."""

import pytest

from skerry.evolve.errors import SkerryError
from skerry.evolve.method import Method, Setup
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.writer import writing
from support.fake_search import PROBLEM, Counting, Reading, Recording, run_fake
from support.tools import query

pytestmark = pytest.mark.parametrize("concurrency", [1, 3])


def scores(out):
    return [score for (score,) in query(out, "SELECT score FROM attempts WHERE id > 0 ORDER BY id")]


@pytest.mark.parametrize("used", [4, 1])
def test_the_budget_is_spent_exactly_whatever_the_groups_leave_unused(out, concurrency, used):
    assert run_fake(out, Counting(4, used), Reading(), samples=10, concurrency=concurrency) == "samples"
    assert scores(out) == list(range(1, 11))


def test_a_stop_rule_ends_the_asking_and_what_was_made_is_still_scored(out, concurrency):
    operator = Counting(2)
    assert run_fake(out, operator, Reading(), samples=99, stop={"target": 5}, concurrency=concurrency) == "target"
    assert 5 <= operator.made < 20 and scores(out) == list(range(1, operator.made + 1))


def test_an_operators_failure_is_raised_as_it_was_once_the_others_are_stored(out, concurrency):
    with pytest.raises(RuntimeError, match="the operator broke"):
        run_fake(out, Counting(fails_at=4), Reading(lambda _: 9), samples=9, concurrency=concurrency)
    assert scores(out)[:3] == [1, 2, 3] and None not in scores(out)


def test_a_resume_scores_what_waits_and_asks_only_for_the_rest(out, concurrency):
    def broken_from_3(value):
        if value >= 3:
            raise SkerryError("the machine broke")
        return 0

    with pytest.raises(SkerryError, match="the machine broke"):
        run_fake(out, first := Counting(), Reading(broken_from_3), samples=9, concurrency=concurrency)
    assert scores(out)[:3] == [1, 2, None]
    evaluator, learner = Reading(), Recording()
    run_fake(out, Counting(made=first.made), evaluator, learner=learner, samples=9, concurrency=concurrency)
    assert scores(out) == list(range(1, 10)) and sorted(evaluator.scored) == list(range(3, 10))
    assert sorted(learner.recalled) == list(range(first.made + 1))


def test_the_learner_gets_each_group_whole_and_its_versions_are_stored(out, concurrency):
    learner = Recording()
    run_fake(out, Counting(3), Reading(lambda value: value % 4), learner=learner, samples=24, concurrency=concurrency)
    assert sorted(learner.groups) == [[first, first + 1, first + 2] for first in range(1, 25, 3)]
    versions = [version for (version,) in query(out, "SELECT version FROM updates")]
    assert len(versions) >= 2 and versions == list(range(1, len(versions) + 1))


class Tally(Method):
    name = "tally"

    def __init__(self):
        super().__init__(Setup(PROBLEM, None, None))
        self.state, self.epoch_state, self.credited = {"groups": 0}, {"gains": 0}, []

    def on_result(self, credit):
        self.credited.append(credit.id)

    def on_group_end(self, group, children, gains):
        self.state["groups"] += 1
        self.epoch_state["gains"] += len(gains)


def test_a_method_gets_its_state_back_and_a_replay_but_a_new_epoch_drops_what_was_its_own(out, concurrency):
    for samples in (3, 5):
        tally = Tally()
        run_fake(out, Counting(made=samples * 10), Reading(), methods=[tally], samples=samples, concurrency=concurrency)
    assert (tally.state, sorted(tally.credited)) == ({"groups": 5}, [1, 2, 3, 4, 5])
    assert tally.epoch_state["gains"] > 2
    with writing(out, PROBLEM.goal) as store:
        store.record.epoch = Epoch(1, after=5)
    run_fake(out, Counting(), Reading(), methods=[tally := Tally()], samples=5, concurrency=concurrency)
    assert (tally.state, tally.epoch_state, tally.credited) == ({"groups": 5}, {"gains": 0}, [])


class Undeclared(Method):
    """It has no defaults, and uses one key in both of its states."""

    def __init__(self):
        super().__init__(Setup(PROBLEM, None, None))

    def on_group_end(self, group, children, gains):
        self.state["groups"] = self.state.get("groups", 0) + 1
        self.epoch_state["groups"] = self.epoch_state.get("groups", 0) - 1


def test_both_states_come_back_as_they_were_even_past_a_resume_without_the_method(out, concurrency):
    for samples, method in ((3, Undeclared()), (5, Tally()), (6, last := Undeclared())):
        run_fake(
            out, Counting(made=samples * 10), Reading(), methods=[method], samples=samples, concurrency=concurrency
        )
    assert (last.state, last.epoch_state) == ({"groups": 4}, {"groups": -4})


def test_a_share_factor_that_is_not_positive_is_named(out, concurrency):
    class Pausing(Undeclared):
        def share_factor(self, origin):
            return 0

    with pytest.raises(SkerryError, match=r"Pausing\.share_factor must give a positive number"):
        run_fake(out, Counting(), Reading(), methods=[Pausing()], samples=3, concurrency=concurrency)
