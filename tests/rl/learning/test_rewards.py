"""The properties that rewards must have, over generated groups."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry import SkerryError
from skerry.evolve.config.loading import validate
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Outcome, Proposal
from skerry.rl.learning.ranking import Ranking, SeenBehaviours
from skerry.rl.learning.rewards import make_reward
from support.tools import program

FAILURES = ["no_edit", "truncated", "error", "timeout", "memory", "invalid", "duplicate"]
LEVELS = st.integers(-12, 12)
HISTORIES = st.lists(LEVELS, min_size=1, max_size=12)
GROUPS = st.lists(LEVELS | st.sampled_from(FAILURES), min_size=2, max_size=10)


def rewards(history, group, *, score=float, direction=Direction.MAXIMIZE, source="x = 1", **settings):
    """The first of the history is the parent. Each of the group is a failure's outcome, or a level of behaviour."""
    known, programs = (
        SeenBehaviours(),
        [program(-1, direction.fitness(score(level)), signature=str(level)) for level in history],
    )
    for earlier in programs:
        known.add(earlier)
    proposal, attempts = Proposal("diff", 0, (programs[0],)), []
    for id, one in enumerate(group, 1):
        result = Evaluation(Outcome(one)) if one in FAILURES else Evaluation(Outcome.OK, score(one), signature=str(one))
        attempts.append(Attempt(id, proposal, Completion(source), source, None, result))
    reward, ranking = make_reward(validate({"rl": settings}).rl), Ranking(attempts, known, direction)
    return [reward(attempt, ranking) for attempt in attempts]


@given(HISTORIES, GROUPS)
def test_only_a_new_child_that_beats_its_parent_earns_more_than_a_failure(history, group):
    *earned, failure = rewards(history, [*group, "error"])
    for one, reward in zip(group, earned, strict=True):
        assert (reward > failure) == (one not in FAILURES and one not in history and one > history[0])


@given(HISTORIES, GROUPS)
def test_a_larger_gain_earns_more(history, group):
    earned = {one: reward for one, reward in zip(group, rewards(history, group), strict=True) if reward > 0}
    by_size = [earned[one] for one in sorted(earned)]
    assert by_size == sorted(set(by_size))


@given(HISTORIES, GROUPS, st.randoms(use_true_random=False))
def test_neither_the_order_of_siblings_nor_that_of_the_history_matters(history, group, rng):
    order = rng.sample(range(len(group)), len(group))
    reordered = [history[0], *rng.sample(history, len(history))]
    assert rewards(reordered, [group[index] for index in order]) == [rewards(history, group)[index] for index in order]


@given(
    HISTORIES,
    GROUPS,
    st.sampled_from([(1e-30, 0), (1e20, 1e21), (-3, 0), (1, -1e9), (-1e-3, 7), (5e306, 0)]),
    st.sampled_from(["progress", "ladder"]),
)
def test_the_scale_sign_and_offset_of_scores_do_not_matter(history, group, transform, name):
    scale, offset = transform
    direction = Direction.MAXIMIZE if scale > 0 else Direction.MINIMIZE
    moved = rewards(history, group, score=lambda level: scale * level + offset, direction=direction, reward=name)
    assert moved == pytest.approx(rewards(history, group, reward=name))


@given(HISTORIES, GROUPS)
def test_copying_the_parent_earns_no_more_than_failing(history, group):
    *_, same_source, same_behaviour, crash = rewards(history, [*group, "duplicate", history[0], "error"])
    assert max(same_source, same_behaviour) <= crash


def test_novelty_pays_a_near_miss_and_not_a_far_one():
    near, far, failure = rewards([2.6, 0.1, 0.2, 0.3], [2.5, 0.15, "error"], novelty=0.5)
    assert near > far == failure


def test_siblings_that_reach_one_record_share_it_even_with_the_same_source():
    known, parent = SeenBehaviours(), program(0, 2.6)
    known.add(parent)
    first = Attempt(
        1, Proposal("diff", 0, (parent,)), Completion(), "a", "a", Evaluation(Outcome.OK, 2.7, signature="r")
    )
    group = [
        first,
        replace(first, id=2, source="b"),
        replace(first, id=3, evaluation=Evaluation(Outcome.DUPLICATE), duplicate_of=1),
        replace(first, id=4, evaluation=Evaluation(Outcome.OK, 2.69, signature="s")),
    ]
    reward, ranking = make_reward(validate({}).rl), Ranking(group, known, Direction.MAXIMIZE)
    earned = [reward(attempt, ranking) for attempt in group]
    assert earned[0] == earned[1] == earned[2] > earned[3]


def test_no_reward_reads_the_source():
    assert rewards([3, 0], [1, 2, 4], source="# random.\nx = np.random.rand()") == rewards([3, 0], [1, 2, 4])


@given(HISTORIES, GROUPS)
def test_on_the_ladder_valid_beats_invalid_and_better_beats_worse(history, group):
    group = [*group, "invalid", -99]
    earned = dict(zip(group, rewards(history, group, reward="ladder"), strict=True))
    valid = [earned[one] for one in sorted(one for one in earned if one not in FAILURES)]
    assert valid == sorted(set(valid))
    assert valid[0] > max(earned[one] for one in earned if one in FAILURES)


def test_the_ladder_orders_its_failures_and_follows_a_range():
    no_edit, duplicate, crash, invalid = rewards([0], ["no_edit", "duplicate", "timeout", "invalid"], reward="ladder")
    assert no_edit < duplicate < crash < invalid
    shaping = {"reward": "ladder", "score_range": (1, 3), "shaping_power": 2}
    assert rewards([9], [0.5, 2, 4], direction=Direction.MINIMIZE, **shaping) == [3, 0.75, 0]


def test_a_reward_of_ones_own_is_a_function_or_its_path(tmp_path):
    (tmp_path / "own.py").write_text("def gain(outcome, child, parent, new):\n    return child.score - parent.score")
    assert rewards([2], [7, 2], reward=f"{tmp_path}/own.py:gain") == [5, 0]
    assert rewards([2], [7, 2, "error"], reward=lambda outcome, child, parent, new: new + (outcome == "ok")) == [
        2,
        1,
        0,
    ]
    with pytest.raises(SkerryError, match="returned None"):
        rewards([2], [7], reward=lambda *_: None)


@pytest.mark.parametrize("name", ["progress", "ladder"])
def test_first_programs_are_ranked_with_no_parent_and_nothing_known(name):
    results = [Evaluation(Outcome.ERROR), *(Evaluation(Outcome.OK, score, signature=str(score)) for score in (-9, -2))]
    group = [Attempt(id, Proposal("write", 0, ()), Completion(), "x", None, one) for id, one in enumerate(results, 1)]
    reward, ranking = (
        make_reward(validate({"rl": {"reward": name}}).rl),
        Ranking(group, SeenBehaviours(), Direction.MAXIMIZE),
    )
    failed, worse, better = (reward(attempt, ranking) for attempt in group)
    assert failed < worse < better


def test_with_sharing_a_discovery_earns_the_same_in_all_however_many_replies_make_it():
    def above_failure(copies, sharing):
        failure, *found = rewards([0], ["error", *[5] * copies], sharing=sharing)
        return sum(found) - copies * failure

    assert above_failure(4, sharing=1) == pytest.approx(above_failure(1, sharing=1))
    assert above_failure(4, sharing=0) == pytest.approx(4 * above_failure(1, sharing=1))
