import math

import pytest

from skerry.evolve.types import Update
from skerry.rl.learning.collapse import CollapseDetector

WELL = {"samples": 64, "new_share": 0.4, "entropy": 1.0, "kl": 0.1, "mismatch": 0.0}


def rollbacks(history):
    """The version that each update returns to, if it returns, as the learner would record it."""
    updates = []
    for version, stats in enumerate(history, 1):
        rollback = CollapseDetector(updates).check(stats)
        updates.append(Update(version, stats, rollback.version if rollback else None))
    return {update.version: update.rolled_back_to for update in updates if update.rolled_back_to is not None}


def test_a_plateau_is_no_collapse():
    assert rollbacks([WELL] * 100 + [WELL | {"new_share": 0.0, "reward": -0.5}] * 30) == {}


def test_a_model_that_mostly_copies_long_programs_from_the_start_is_healthy():
    assert rollbacks([WELL | {"entropy": 0.008}] * 20) == {}


@pytest.mark.parametrize("symptom", [{"entropy": 0.001}, {"kl": 12}, {"mismatch": 1.5}], ids=str)
def test_a_collapse_returns_to_the_last_version_that_drew_healthy_replies_and_again_if_need_be(symptom):
    assert list(rollbacks([WELL] * 100 + [WELL | symptom] * 5).values()) == [99, 99]


def test_a_version_on_the_brink_is_not_returned_to():
    assert rollbacks([WELL] * 10 + [WELL | {"kl": kl} for kl in (6, 7, 20)]) == {13: 9}


def test_a_loss_that_is_not_finite_undoes_one_update():
    assert rollbacks([WELL] * 10 + [WELL | {"loss": math.nan}, WELL]) == {11: 10}


def test_a_drift_toward_negligible_changes_is_a_collapse_but_a_steady_share_is_not():
    drifting = [WELL | {"negligible_share": share} for share in (0.05, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)]
    detector = CollapseDetector(Update(version, stats) for version, stats in enumerate(drifting[:-1], 1))
    assert detector.check(drifting[-1]) == (3, "most replies changed their parent only negligibly")
    assert rollbacks([WELL | {"negligible_share": 0.7}] * 20) == {}


def test_an_update_that_did_not_measure_the_kl_is_no_place_to_return_to():
    unmeasured = {name: value for name, value in WELL.items() if name != "kl"} | {"samples": 16}
    assert rollbacks([WELL, WELL, unmeasured, unmeasured, WELL | {"kl": 30.0}]) == {5: 1}
