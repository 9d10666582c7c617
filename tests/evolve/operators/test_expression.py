import ast
from random import Random

import pytest

from skerry.evolve.operators.expression.edits import EDITS
from skerry.evolve.operators.expression.operator import ExpressionOperator
from skerry.evolve.operators.expression.sites import sites_of
from skerry.evolve.operators.expression.terms import Terms
from skerry.evolve.types import Direction
from support.operators import Greedy, score_of

LONG = """
import math as m
from os import path
SCALE = 2.0
NAMES = ["a", "b"]

def other(hidden):
    return hidden

def total(items, bias, log):
    label = "sum " + str(bias)
    result = 0.0
    for weight, value in items:
        if value > 0:
            only_sometimes = 1.0
        result += weight * value + bias
        later = 3
    log.append(NAMES[len(items) - 1])
    return result
"""


def operator():
    return ExpressionOperator("program.py", Direction.MAXIMIZE)


def site_of(source, text):
    (site,) = (site for site in sites_of(source, "program.py") if ast.unparse(site.node) == text)
    return site


def test_only_arithmetic_is_edited():
    found = {ast.unparse(site.node) for site in sites_of(LONG, "program.py")}
    assert found == {"hidden", "weight * value + bias", "result"}


def test_terms_use_the_numbers_in_scope():
    assert site_of(LONG, "weight * value + bias").variables() == ["SCALE", "bias", "result", "value", "weight"]


@pytest.mark.parametrize(
    ("imports", "sine"),
    [
        ("import math as m", "m.sin"),
        ("import math\nimport numpy", "numpy.sin"),
        ("from math import sin as s", "s"),
        ("from numpy import *", "sin"),
        ("from jax import numpy as jnp", "jnp.sin"),
        ("import os", None),
        ("def g():\n    import math", None),
    ],
)
def test_functions_come_from_the_modules_that_the_program_imports(imports, sine):
    assert site_of(f"{imports}\ndef f(x):\n    return 2 * x\n", "2 * x").functions().get("sin") == sine


def test_edits_of_a_longer_program_nearly_always_run():
    search = Greedy(LONG, "-abs(total([(1, 2), (0.5, -1)], 0.3, []) - 40)")
    search.search(operator(), 200)
    assert sum(score_of(child.source, search.call) is not None for child in search.children) > 180
    assert search.best.score > search.seed_program.score / 10


@pytest.mark.parametrize(
    "expression", ["x", "-x", "3 - (x - y) / 2", "-2 * x / y * m.sin(x + 1) - y % 2", "(-x) ** 2 + 0.0"]
)
def test_an_edit_with_a_coefficient_of_zero_changes_no_value_and_none_changes_its_parent(expression):
    source = f"import math as m\ndef f(x, y):\n    return {expression}\n"
    (site,), value = sites_of(source, "program.py"), score_of(source, "f(0.7, 1.3)")
    tree = ast.dump(site.node)
    for seed in range(40):
        for make in EDITS:
            edit = make(site.node, Terms(site.variables(), site.functions(), Random(seed)))
            child = site.replaced(source, edit.at(0))
            ast.parse(child)
            assert not edit.has_coefficient or score_of(child, "f(0.7, 1.3)") == pytest.approx(value)
    assert ast.dump(site.node) == tree


def test_an_expression_inside_another_keeps_its_precedence():
    source = "def f(x):\n    return x * 2 // 3\n"
    child = site_of(source, "x * 2").replaced(source, ast.parse("x + 5", mode="eval").body)
    assert score_of(child, "f(4)") == 3


def test_a_program_without_arithmetic_is_declined():
    assert Greedy("WORDS = ['a'] + ['b']\n", "len(WORDS)").turn(operator(), 0) is None
