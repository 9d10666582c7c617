import pytest

from skerry.compare.arms import parse_arms
from skerry.evolve.errors import InputError


@pytest.mark.parametrize("text", ['adapt=["model", "operator"]', """'adapt=["model","operator"]'"""])
def test_an_arm_takes_a_list_with_or_without_further_quotes(text):
    assert parse_arms([f"bandit {text} seed=2"]) == {"bandit": {"adapt": ["model", "operator"], "seed": 2}}


def test_a_word_that_is_no_setting_is_refused_with_its_arm():
    with pytest.raises(InputError, match=r"arm hot .* 'warm'"):
        parse_arms(["hot seed=2 warm"])
