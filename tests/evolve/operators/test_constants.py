import pytest

from skerry.evolve.code.blocks import join_files
from skerry.evolve.operators.constants.literals import literals_of, with_values
from skerry.evolve.operators.constants.operator import ConstantsOperator
from skerry.evolve.types import Direction
from support.operators import Greedy, score_of


def fitted(source, call, samples):
    return Greedy(source, call).search(ConstantsOperator("program.py", Direction.MAXIMIZE), samples)


def values_in(source, main="program.py"):
    return [literal.value for literal in literals_of(source, main)]


def test_a_one_liner_is_fitted_in_a_few_dozen_samples():
    call = "-sum((f(x) - (2.5 * x - 0.3 * x**2 + 7)) ** 2 for x in (-1, 0.5, 1, 2))"
    assert fitted("def f(x):\n    return 1.0 * x + 1.0 * x**2 + 1\n", call, 96).score > -1e-3


def test_the_numbers_that_matter_are_found_among_those_of_two_hundred_lines():
    helpers = "".join(f"def helper_{n}(x):\n    y = x * {n}.5\n    return y + {n}\n\n" for n in range(48))
    source = f"{helpers}def f():\n    rate = 0.5\n    decay = 2.0\n    steps = 4\n    return rate, decay, [0] * steps\n"
    call = "-(f()[0] - 0.2) ** 2 - (f()[1] + 1) ** 2 - (len(f()[2]) - 9) ** 2 / 10"
    best = fitted(source, call, 400)
    assert best.score > 0.01 * score_of(source, call)
    assert best.source.startswith(helpers)


def test_an_integer_stays_an_integer():
    best = fitted("WIDTH = 20\ndef f():\n    return len(range(2 * WIDTH))\n", "-abs(f() - 90)", 64)
    assert best.score >= -2
    assert "." not in best.source


def test_a_program_without_numbers_is_declined():
    assert (
        Greedy("def f():\n    return len('1.5')\n", "f()").turn(ConstantsOperator("p.py", Direction.MAXIMIZE), 0)
        is None
    )


def test_indices_strings_comments_and_frozen_text_are_left_alone():
    source = "A = 1.5\n# EVOLVE-BLOCK-START\né = 'é 2.5', f'{3.5}', b[4], True, -5.5  # 6.5\n# EVOLVE-BLOCK-END\n"
    (literal,) = literals_of(source, "program.py")
    assert with_values(source, {literal: 0.25}) == source.replace("-5.5", "0.25")


@pytest.mark.parametrize(
    "expression", ["x - 2.0 * x", "x - (2.0 * x)", "2.0**x", "x**2.0", "x - 2.0 % x", "-2.0 * x", "x - 2.0 / x * x"]
)
def test_a_number_can_change_its_sign_anywhere(expression):
    (literal,) = literals_of(expression, "program.py")
    changed = with_values(expression, {literal: -1.5 * literal.value})
    assert eval(changed, {"x": 4}) == eval(expression.replace("2.0", "c"), {"x": 4, "c": -3.0})


def test_other_languages_and_further_files_have_numbers_too():
    c = '#define RATE 0.5\nint n = 64; // 1.5\nfloat x2 = a[3]-2.5f * 1e-3; char *s = "4.5";\n'
    source = join_files({"main.c": c, "util.py": "K = 7.5\n"})
    assert values_in(source, "main.c") == [0.5, 64, 2.5, 1e-3, 7.5]
    assert with_values(source, {literals_of(source, "main.c")[-1]: 8.0}) == source.replace("7.5", "8.0")
