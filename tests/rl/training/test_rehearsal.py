"""Forms of replies, and which of them an update imitates."""

import json
import re
from dataclasses import replace
from random import Random
from statistics import fmean

import pytest

from skerry.evolve.types import Attempt, Completion, Prompt, Proposal, Tokens
from skerry.rl.forms import form_of
from skerry.rl.frontier import Frontier, functions_named
from skerry.rl.refinements import own_terms, reshaped
from skerry.rl.rehearsal import Judged, Rehearsal
from skerry.rl.repertoire import Repertoire
from skerry.rl.training.batches import Example, Group
from skerry.rl.variants import negated, scaled_down, variants_of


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
        (" ((y) / 3)", "y/0"),
        (" (-y / 3)", "y/0"),
        (" -(x % y)", "x%y"),
        (" y**3 / 3", "y**3/0"),
        (" y ** 2.5 * y ** 30", "y**0*y**0"),
    ],
)
def test_constants_signs_and_brackets_make_no_other_form(reply, form):
    assert form_of(reply, prefill("y = 1\n    return x +")) == form


def test_the_sign_of_a_whole_result_is_part_of_its_form():
    assert form_of(" -x", prefill("return")) != form_of(" x", prefill("return"))


@pytest.mark.parametrize("term", [" x / 2", " -x ** 2", " x % 3", " -x % 3", " -(x // 2)", " (x - 1) % (x - 2)"])
def test_a_negated_term_has_the_opposite_value(term):
    assert eval(f"1 +{negated(term)}", {"x": 5}) == eval(f"1 -{term}", {"x": 5})


def test_negating_a_negative_term_takes_its_minus_away():
    assert (negated(" -x / 2"), negated(" -(x % 2)")) == (" x / 2", " (x % 2)")


def test_a_function_without_variables_keeps_its_forms_apart():
    assert form_of(" np.eye(3)", prefill("return np.ones(3) +", "")) == "np.eye(0)"


def test_variants_are_one_edit_away():
    assert set(variants_of("np.sin(x) / 2", prefill("return", "x, t"))) == {
        *("x", "x / 2", "np.sin(x)"),
        *("np.sin(t) / 2", "np.sin(x) / x", "np.sin(x) / t"),
        *("np.sin(x) * 2", "np.sin(x) ** 2", "np.sin(x) // 2", "np.sin(x) % 2"),
        *("x * np.sin(x) / 2", "t * np.sin(x) / 2"),
    }
    assert set(variants_of("x > t", prefill("return", "x, t"))) == {"t > x", "t > t", "x > x", "x * x > t", "t * x > t"}
    assert not list(variants_of(" * ".join("x" * 9), prefill("return")))


def test_a_variable_has_products_and_powers_and_a_power_has_other_powers():
    assert set(variants_of(" x", prefill("return", "x, t"))) == {" t", " x * x", " t * x", " x ** 2", " x ** 3"}
    assert " f(x) ** 3 / 4" in variants_of(" f(x) ** 2 / 4", prefill("return"))
    assert not any(one.count("*") > 2 for one in variants_of(" f(x) ** 2 % 4", prefill("return")) if "%" in one)


def test_a_variant_can_drop_a_whole_part_and_stays_one_term():
    assert {" f(x)", " (x - t)"} <= set(variants_of(" f(2 * (x - t) / 3)", prefill("return 1 -", "x, t")))


def test_a_remainder_is_multiplied_from_both_sides_since_they_differ():
    assert {"x * x % t", "x % t * x"} <= set(variants_of("x % t", prefill("return", "x, t")))
    assert "x / t * x" not in variants_of("x / t", prefill("return", "x, t"))


def test_no_variant_cancels_itself():
    variants = variants_of("x % t", prefill("return", "x, t"))
    assert "t % x" in variants
    assert not {"x % x", "t % t"} & set(variants)


def untried_after(*replies, reward=-1):
    """The weights of what is near `f(x, 2)`, once the model has written these replies as results."""
    frontier, opening = Frontier(), prefill("return", "x, t")
    for reply in replies:
        frontier.note(opening, {form_of(reply, opening): (reward, reply)})
    return {reply.strip(): weight for weight, reply in frontier.untried(opening, [(1, "f(x, 2)")]).values()}


def test_a_shorter_variant_is_rehearsed_more():
    weights = untried_after()
    assert weights["x"] == pytest.approx(weights["f(x, x)"] / 0.4**3)


def test_a_variant_that_joins_names_seldom_written_together_is_rehearsed_more():
    weights = untried_after("f(x) * t", "f(x) / t", "f(x) % t", "t * f(x, x, x)")
    assert weights["f(t, 2)"] == pytest.approx(2**0.5 * weights["f(x, x)"])  # no `f(t` yet, and one `x, x`


def test_a_function_from_a_long_reply_is_rehearsed_on_each_variable():
    reply = "np.cos(x * t) * g(x, t) * x.clip(0)"
    assert untried_after(reply, reward=0.01).keys() - untried_after().keys() == {"np.cos(x)", "np.cos(t)"}
    assert untried_after(reply).keys() == untried_after().keys()


def test_the_plainest_replies_stay_when_tried_and_the_seldom_written_weigh_most():
    frontier, opening = Frontier(), prefill("return", "x, t")
    for _ in range(3):
        frontier.note(opening, {"f(x)": (1, " f(x)")})
    assert frontier.plain(opening) == [(1, " t"), (1, " x"), (1, " f(t)"), (0.5, " f(x)")]


def test_functions_that_the_description_names_come_before_the_most_used():
    description = "Use np.tanh, e.g. on x.mean, or math.erf. See data.csv and np.tanh."
    named = functions_named(description, "import math\nimport numpy as np\n")
    assert named == ["np.tanh", "math.erf"]
    frontier, opening = Frontier(named), prefill("return")
    frontier.note(opening, {reply: (1, reply) for reply in ("f(x)", "f(x) * g(x)")})
    assert [reply for _, reply in frontier.plain(opening)] == [" x", " np.tanh(x)", " math.erf(x)", " f(x)"]


def test_a_sums_own_terms_are_its_short_ones_without_their_coefficients():
    assert own_terms(prefill(f"return -2 * f(x) + x / 3 + {' * '.join('x' * 9)} -")) == [" f(x)", " x"]
    assert own_terms(prefill("return f(x) +")) == [" f(x)"]
    assert own_terms(prefill("return f(x) *")) == own_terms(prefill("return")) == []


def test_a_term_is_reshaped_by_factors_of_its_own_variables_and_a_short_one_most_often():
    shapes = reshaped([" x", " f(t)"], [" x", " t", " g(x)"], prefill("return x + f(t) +", "x, t"))
    assert shapes == [(1, " x * x"), (1, " x * g(x)"), (0.25, " f(t) * t")]


@pytest.mark.parametrize(("reply", "kept"), [("x", "x"), ("x/ 2.5", "x"), ("x // 2", "x // 2"), ("2 / x", "2 / x")])
def test_scaling_down_replaces_a_final_divisor(reply, kept):
    assert {scaled_down(reply, Random(seed)) for seed in range(40)} == {f"{kept} / {by}" for by in (2, 3, 4, 8)}


def replied(body, *replies, arguments="x", new=True, number=32):
    proposal = Proposal(number, 0, "continue", (), Prompt("", "", opening := prefill(body, arguments)), 0)
    tokens = Tokens(list(body.encode()), [], [])
    return [
        Judged(Attempt(1, proposal, Completion(opening + text, tokens=tokens), "", "", None), reward, new)
        for text, reward in replies
    ]


def with_seed(group, seed):
    return [
        one._replace(attempt=replace(one.attempt, proposal=replace(one.attempt.proposal, seed=seed))) for one in group
    ]


def rehearsal(memory=None, save=lambda memory: None):
    return Rehearsal(0.5, Repertoire(memory or {}, save), Frontier(), lambda text: list(text.encode()))


def imitated(groups):
    """The weight of each reply without its sign, for each prompt. One in two rows has its weight in the first."""
    return [
        (
            bytes(group.prompt).decode(),
            {bytes(one.ids).decode().strip("- \n"): one.weight for one in group.rehearsed[::-1]},
        )
        for group in groups
    ]


@pytest.fixture
def no_refinements(monkeypatch):
    monkeypatch.setattr("skerry.rl.rehearsal.own_terms", lambda prefill: [])


def unscaled(weights):
    return {reply for reply in weights if not re.search(r" / \d$", reply)}


@pytest.mark.usefixtures("no_refinements")
def test_the_best_reply_of_each_form_is_rehearsed_after_the_prefills_that_it_fits(monkeypatch):
    saved = []
    first = replied("return 1 +", (" 2", 0.25), (" 3 -", 0.5), (" x", 1), (" x]", -1), (" abs(x)", 20))
    monkeypatch.setattr(Frontier, "untried", lambda *_: {})
    monkeypatch.setattr(Frontier, "plain", lambda *_: [])
    rehearsal(save=saved.append).join(first)
    resumed = rehearsal(json.loads(json.dumps(saved[-1])))
    (own, lacking), (shortest, every) = imitated(resumed.join(replied("return x / 2 -", *[(" abs(x)", -1)] * 12)))
    assert (own, unscaled(lacking)) == ("return x / 2 -", {"3", "x"})
    assert (shortest, unscaled(every)) == ("return 1 +", {"3", "x", "abs(x)"})
    assert {reply[:-4] for reply in every.keys() - unscaled(every)} == unscaled(every)
    assert every["x"] == pytest.approx(2 * every["3"])
    assert every["abs(x)"] == pytest.approx(0.5)  # a twelfth of the weight, however good it is
    for other in ("return", "return x *", "y = x +"):
        assert resumed.join(replied(other, (" z", -1))) == []


@pytest.mark.parametrize(("sign", "reply", "untried"), [("-", "t", False), ("+", "-t", False), ("-", "(-t)", True)])
def test_a_variant_is_untried_until_it_has_been_both_added_and_subtracted(sign, reply, untried):
    frontier, adding = Frontier(), prefill("return x +", "x, t")
    frontier.note(adding, {"t": (-1, " t")})
    assert "t" in frontier.untried(adding, [(1, " x")])
    frontier.note(adding[:-1] + sign, {"t": (-1, f" {reply}")})
    assert ("t" in frontier.untried(adding, [(1, " x")])) == untried


def test_a_reply_fades_each_time_that_its_form_leads_to_nothing_new():
    saved = []
    learning = rehearsal(save=saved.append)
    learning.join(replied("return x +", (" a(x)", 1), (" b(x)", 1), (" c(x)", 1)))
    for _ in range(2):
        learning.join(
            [*replied("return x +", (" a(x)", -1), (" b(x)", -1), new=False), *replied("return x +", (" b(x)", 0))]
        )
    (slot,) = saved[-1].values()
    assert {form: reward for form, (reward, _) in slot["replies"].items()} == pytest.approx(
        {"a(x)": 0.49, "b(x)": 1, "c(x)": 1}
    )


@pytest.mark.usefixtures("no_refinements")
def test_when_nothing_is_new_the_best_replies_give_their_weight_to_variants(monkeypatch):
    monkeypatch.setattr(Frontier, "untried", lambda *_: {form: (1, f" u{form}") for form in "abcdef"})
    learning = rehearsal()
    first = imitated(learning.join(replied("return x +", *[(f" {name}(x)", 1) for name in "abcdefghijkl"])))[-1][1]
    for _ in range(12):
        groups = learning.join(replied("return x +", *[(" 1", -1)] * 12, new=False))
    last = imitated(groups)[-1][1]
    assert last["a(x)"] == pytest.approx(2.6 * first["a(x)"] / 5)  # a fifth of the share, of a larger weight
    before, after = (sum(weight for reply, weight in one.items() if reply[0] == "u") for one in (first, last))
    assert after == pytest.approx(2.6 * before * (6 / 12) / 0.15)  # six variants, at the most that one reply can weigh


def test_a_third_of_the_terms_is_rehearsed_with_the_other_sign_and_no_factor_is():
    def signs(operator):
        learning, group = rehearsal(), replied(f"return x {operator}", (" a(x)", 1))
        groups = [learning.join(with_seed(group, seed))[-1] for seed in range(100)]
        return [bytes(one.ids).startswith(b" -") for group in groups for one in group.rehearsed]

    assert fmean(signs("+")) == fmean(signs("-")) == pytest.approx(1 / 3, abs=0.06)
    assert not any(signs("*"))


def weight_of(pattern, groups):
    return sum(
        one.weight for one in groups[-1].rehearsed if re.fullmatch(pattern, bytes(one.ids).decode().strip("- \n"))
    )


def test_a_sums_own_terms_are_rehearsed_from_the_start_and_other_shapes_for_them_later():
    early, late = (rehearsal().join(replied("return own(x) +", (" 1", -1), number=number)) for number in (0, 32))
    assert weight_of(r"own\(x\)( / \d)?", early) == pytest.approx(0.5 * 0.4)
    assert weight_of(r"own\(x\) \* x / \d", early) == 0
    assert weight_of(r"own\(x\) \* x / \d", late) == pytest.approx(0.5 / 12)


def test_a_sums_own_terms_are_left_out_when_nothing_is_new():
    learning = rehearsal()
    for _ in range(12):
        groups = learning.join(replied("return own(x) +", (" 1", -1), new=False))
    assert weight_of("own.*", groups) == 0 < weight_of(".*", groups)


def test_a_draw_weighs_no_more_than_the_setting_times_the_groups_size():
    group = replied("return x + f(x) +", *[(f" {name}(x)", 1) for name in "abcdefghijkl"])
    assert weight_of(".*", rehearsal().join(group)) == pytest.approx(0.5 * 12)


def test_a_term_with_a_tiny_number_is_not_kept():
    saved = []
    replies = [(text, 1) for text in (" 1e-5", " x * 2e-9", " 0.001 * x", " x / 10.005", " 0.05 * f(x)")]
    rehearsal(save=saved.append).join(replied("return x +", *replies))
    (slot,) = saved[-1].values()
    assert {reply for _, reply in slot["replies"].values()} == {" x / 10.005", " 0.05 * f(x)"}


@pytest.mark.usefixtures("no_refinements")
def test_a_middling_reply_fades_as_its_form_is_tried_again_and_the_best_stay():
    learning, best = rehearsal(), [(f" {name}(x)", 2) for name in "abcdefghijkl"]
    learning.join(replied("return x +", *best, (" m(x)", 1), (" n(x)", 1)))
    for _ in range(3):
        groups = learning.join(replied("return x +", (" a(x)", -1), (" m(x)", -1)))
    weights = imitated(groups)[-1][1]
    assert weights["a(x)"] == weights["b(x)"] == pytest.approx(0.3 / 12)
    assert weights["m(x)"] == pytest.approx(0.05 * (1 / 4) / (1 + 1 / 4))


@pytest.mark.usefixtures("no_refinements")
def test_a_flood_of_middling_replies_neither_evicts_nor_dilutes_the_best():
    learning = rehearsal()
    learning.join(replied("return x +", (" best(x)", 1.1), *[(" best(x)", -1)] * 3))
    for wave in range(10):
        learning.join(replied("return x +", (" best(x)", -1), *[(f" f{'a' * wave}{c}(x)", 1) for c in "abcdefghijkl"]))
    weights = imitated(learning.join(replied("return x +", (" x", -1), (" x", -1))))[-1][1]
    assert weights["best(x)"] == pytest.approx(0.3 * 1.1 / 12.1)


@pytest.mark.usefixtures("no_refinements")
def test_rewards_of_any_size_can_be_rehearsed():
    groups = rehearsal().join(replied("return x +", (" x", 1e300), (" x % 2", 1e-300)))
    assert imitated(groups)[-1][1]["x"] == pytest.approx(1 / 12)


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
