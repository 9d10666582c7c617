"""Forms of replies, and which of them an update imitates."""

import json

import pytest

from skerry.evolve.types import Attempt, Completion, Prompt, Proposal, Tokens
from skerry.rl.batches import Example, Group
from skerry.rl.forms import form_of, variants_of
from skerry.rl.rehearsal import Rehearsal


def prefill(body, arguments="x"):
    return f"```python\ndef f({arguments}):\n    {body}"


@pytest.mark.parametrize(
    ("reply", "form"),
    [
        (" 2.5 * x", "0*x"),
        (" np.pi*x", "0*x"),
        (" x.size / np.sqrt(y)", "x.size/np.sqrt(y)"),
        (" np.tan(np.pi) / 3", "0"),
        (" y", "y"),
    ],
)
def test_constants_make_no_other_form(reply, form):
    assert form_of(reply, prefill("y = 1\n    return x +")) == form


def test_a_function_without_variables_keeps_its_forms_apart():
    assert form_of(" np.eye(3)", prefill("return np.ones(3) +", "")) == "np.eye(0)"


def test_variants_are_one_edit_away():
    assert set(variants_of("np.sin(x) / 2", prefill("return", "x, t"))) == {
        *("np.sin(t) / 2", "np.sin(x) / x", "np.sin(x) / t"),
        *("np.sin(x) * 2", "np.sin(x) ** 2", "np.sin(x) // 2", "np.sin(x) % 2"),
    }
    assert set(variants_of("x > t", prefill("return", "x, t"))) == {"x > t / 2", "t > x", "t > t", "x > x"}
    assert not list(variants_of(" * ".join("x" * 9), prefill("return")))


def replied(body, *replies, arguments="x"):
    proposal = Proposal(1, 0, "continue", (), Prompt("", "", opening := prefill(body, arguments)), 0)
    tokens = Tokens(list(body.encode()), [], [])
    return [
        (Attempt(1, proposal, Completion(opening + text, tokens=tokens), "", "", None), reward)
        for text, reward in replies
    ]


def rehearsal(memory=None, save=lambda memory: None):
    return Rehearsal(0.5, memory or {}, save, lambda text: list(text.encode()))


def imitated(groups):
    """The weight of each reply, for each prompt."""
    return [
        (bytes(group.prompt).decode(), {bytes(one.ids).decode().strip(): one.weight for one in group.rehearsed})
        for group in groups
    ]


def test_the_best_reply_of_each_form_is_rehearsed_after_the_prefills_that_it_fits():
    saved = []
    first = replied("return 1 +", (" 2", 0.25), (" 3 -", 0.5), (" x", 1), (" x]", -1), (" abs(x)", 20))
    rehearsal(save=saved.append).join(first)
    resumed = rehearsal(json.loads(json.dumps(saved[-1])))
    (own, lacking), (shortest, every) = imitated(resumed.join(replied("return x / 2 -", *[(" abs(x)", -1)] * 12)))
    assert (own, set(lacking)) == ("return x / 2 -", {"3", "x", "x / 2", "abs(x) / 2"})
    assert (shortest, set(every)) == ("return 1 +", {*lacking, "abs(x)"})
    assert every["x"] == pytest.approx(2 * every["3"])
    assert every["abs(x)"] == pytest.approx(0.5)  # a twelfth of the weight, however good it is
    for other in ("return", "return x *", "y = x +"):
        assert resumed.join(replied(other, (" z", -1))) == []


def test_a_variant_is_rehearsed_until_it_has_been_tried():
    learning = rehearsal()

    def rehearsed(reply, reward):
        return set(imitated(learning.join(replied("return x +", (reply, reward), arguments="x, t")))[-1][1])

    assert rehearsed(" abs(x)", 1) == {"abs(x)", "abs(t)", "abs(x) / 2"}
    assert rehearsed(" abs(t)", -0.1) == {"abs(x)", "abs(x) / 2"}


def test_a_small_reward_fades_as_its_form_is_tried_again_and_a_large_one_stays():
    learning = rehearsal()
    learning.join(replied("return x +", (" 9 * x", 100), (" 8 / x", 1), (" x / 7", 1)))
    for _ in range(3):
        groups = learning.join(replied("return x +", (" 9 * x", -1), (" 8 / x", -1)))
    weights = imitated(groups)[-1][1]
    assert weights["8 / x"] == pytest.approx(weights["x / 7"] / 4)
    assert weights["x / 7"] == pytest.approx(2 / 3 / 101.25)  # of a weight of 1, less the variants' third


def test_the_memory_is_stored_only_when_it_changes():
    saved = []
    learning = rehearsal(save=saved.append)
    for reward in (1, 0.5, 2):
        learning.join(replied("return x +", (" x", reward)))
    assert len(saved) == 2


def test_a_part_of_a_group_keeps_drawn_and_rehearsed_replies_apart():
    a, b, c, d = (Example([id]) for id in range(4))
    group = Group([9], [a, b], [c, d])
    assert [group.part(*span) for span in ((0, 1), (1, 3), (3, 4))] == [
        Group([9], [a], []),
        Group([9], [b], [c]),
        Group([9], [], [d]),
    ]
