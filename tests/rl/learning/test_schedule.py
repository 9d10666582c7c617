import pytest

from skerry.evolve.config.loading import validate
from skerry.rl.learning.schedule import describe_few_updates, groups_per_update, planned_updates


@pytest.mark.parametrize(("samples", "groups"), [(1024, 1), (2048, 2), (100_000, 8)])
def test_a_gpu_gathers_more_groups_only_while_many_updates_remain(samples, groups):
    settings = validate({"samples": samples})
    assert groups_per_update(settings, on_gpu=True) == groups
    assert planned_updates(settings, on_gpu=True) >= 128
    assert describe_few_updates(settings, on_gpu=True) == ""


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"samples": 64}, "at most 8 updates"),
        ({"rl": {"groups_per_update": 8}}, "lower rl.groups_per_update"),
        ({"samples": 256, "edits": {"expression": 0.5}}, "at most 16 updates"),
    ],
)
def test_a_budget_that_allows_few_updates_is_named(layer, words):
    assert words in describe_few_updates(validate(layer), on_gpu=True)
