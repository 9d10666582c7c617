"""Sums: their terms, adding up like ones, and the prefills that leave them open."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.operators.completion.functions import FENCE, functions_of
from skerry.evolve.operators.completion.terms import collected, unscaled


def returning(total):
    (function,) = functions_of(f"def f(x):\n    return {total}\n")
    return function


def value_of(prefill, x):
    exec(prefill.removeprefix(FENCE).rstrip("+-*/"), scope := {})
    return scope["f"](x)


def test_a_continuation_keeps_the_value_of_a_whole_sum():
    (function,) = functions_of("def f(x):\n    y = x\n    return -x ** 2 - (y + 1) + 3 * x\n")
    values = {value_of(function.continuation(Random(seed)), 5) for seed in range(300)}
    assert values == {-16, -31, -10, 9, None}  # the sum, the sum less one term, or the first statement alone


@pytest.mark.parametrize(
    "total",
    [
        "x - -x / 4",
        "x + -x % 3",
        "x - --x",
        "x - x % 3",
        "-x % 3 + x",
        "-(x // 3) + x",
        "x - x * 2 // 3",
        "-(x + 1) + 2 * x",
    ],
)
def test_a_shuffled_sum_keeps_each_sign_outside_its_term(total):
    function = returning(total)
    for terms in function.terms, function.terms[::-1]:
        assert value_of(function.open_sum(terms, "+"), 5) == eval(total, {"x": 5})


def test_a_terms_own_minus_joins_its_sign():
    assert returning("-x / 2 - -x / 4 + (-g(x))").terms == ("- x / 2", "+ x / 4", "- g(x)")


def test_a_term_is_dropped_together_with_its_multiples():
    function = returning("-x + x / 2 + 0.25 * x + x ** 2")
    assert {value_of(function.continuation(Random(seed)), 4) for seed in range(100)} == {15, 16, -1}


@pytest.mark.parametrize(
    ("term", "code"),
    [
        ("- 2 * x / 3", "x"),
        ("+ g(x) * 0.5 * x", "g(x) * x"),
        ("+ 3 / (2 * x)", "1 / x"),
        ("- (x + 1) / 2", "(x + 1)"),
        ("+ 2 * x % 3", "2 * x % 3"),
        ("- 2.5", "1"),
        ("+ x / 0", "x / 0"),
    ],
)
def test_a_term_without_its_coefficient(term, code):
    assert unscaled(term) == code


@pytest.mark.parametrize(
    ("total", "terms"),
    [
        ("-x + g(x) / 2 - x / 3", ["- x * 1.333", "+ g(x) / 2"]),
        ("x / 2 + 0.5 * x + 1 - 3", ["+ x", "- 2"]),
        ("x - x / 2 - x / 2 + 2 - 1", ["+ 1"]),
        ("123456 * x + x", ["+ x * 123457"]),
        ("x - x", ["+ x", "- x"]),
        ("1e308 * x + 1e308 * x", ["+ 1e+308 * x", "+ 1e+308 * x"]),
        (f"{10**400} * x + x", [f"+ {10**400} * x", "+ x"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_like_terms_are_added_up(total, terms):
    assert collected(returning(total).terms) == terms


CODES = st.sampled_from(["x", "-x", "x % 3", "-x % 3", "x // 2", "(x + 1)", "x ** 2", "1 / x", "x * x", "2", "(-x)"])
SCALINGS = st.sampled_from(["{}", "2 * {}", "{} / 4", "-({}) * 0.5", "3 / ({})"])


@given(st.lists(st.tuples(st.sampled_from("+-"), SCALINGS, CODES), min_size=2, max_size=6))
def test_adding_up_like_terms_keeps_a_sums_value(parts):
    total = " ".join(f"{sign} {scaling.format(code)}" for sign, scaling, code in parts).removeprefix("+")
    function = returning(total)
    opened = function.open_sum(collected(function.terms), "+")
    assert value_of(opened, 5) == pytest.approx(eval(total, {"x": 5}), abs=0.05)
