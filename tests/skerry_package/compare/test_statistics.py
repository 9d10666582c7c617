import numpy as np
import pytest

from skerry.compare.statistics import estimate


def test_the_interval_of_a_mean_is_repeatable_and_near_the_normal_one():
    values = np.random.default_rng(1).normal(size=200)
    margin = 1.96 * values.std() / np.sqrt(len(values))
    expected = {"value": values.mean(), "low": values.mean() - margin, "high": values.mean() + margin}
    assert estimate(values, np.mean) == estimate(values, np.mean) == pytest.approx(expected, abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[3.0], [3.0, 3.0], [3.0] * 40 + [4.0]])
def test_a_median_that_no_resample_moves_has_an_interval_of_no_width(values):
    assert estimate(np.array(values), np.median) == {"value": 3, "low": 3, "high": 3}


def test_no_values_give_no_estimate():
    assert estimate(np.array([]), np.mean) is None
