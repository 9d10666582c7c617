import pytest

from skerry.compare.arms import parse_arms


@pytest.mark.parametrize("text", ['adapt=["model", "operator"]', """'adapt=["model","operator"]'"""])
def test_an_arm_takes_a_list_with_or_without_further_quotes(text):
    assert parse_arms([f"bandit {text} seed=2"]) == {"bandit": {"adapt": ["model", "operator"], "seed": 2}}
