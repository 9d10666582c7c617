"""A small model is not asked twice to go on from the same expression."""

import pytest

from skerry.evolve.operators.completion.prefills import REMEMBERED, TriedPrefills
from support.server import chat
from support.tools import SEED, query, search, write_problem


def opening(expression):
    return f"```python\ndef f(x, y):\n    return{expression}"


@pytest.mark.parametrize(
    ("expression", "tried"),
    [(" -y + x -", True), (" x - y +", False), (" y - x -", False), (" x -", False), (" x - y *", False), ("", False)],
)
def test_the_order_of_terms_makes_no_new_opening_and_a_rewrite_is_always_new(expression, tried):
    assert (opening(expression) in TriedPrefills([opening(" x - y -"), opening("")])) is tried


def test_an_opening_is_forgotten_after_enough_others():
    tried = TriedPrefills(opening(f" {number} +") for number in range(REMEMBERED))
    assert opening(" 0 +") in tried
    tried.add(opening(" x +"))
    assert opening(" 0 +") not in tried


def test_a_run_tries_each_opening_before_it_repeats_one_also_across_a_resume(tmp_path, out, server):
    problem = write_problem(tmp_path / "problem", seed=SEED.replace("return 0", "return len('a') + len('bc')"))
    server.respond = lambda _: chat(" ]\n")
    for samples in range(1, 6):
        search(problem, out, server, samples=samples, prompt={"mode": "completion", "rewrite": 0, "crossover": 0})
    prefills = [prefill for (prefill,) in query(out, "SELECT prefill FROM proposals")]
    assert len({(prefill[-1], "'a'" in prefill, "'bc'" in prefill) for prefill in prefills}) == len(prefills) == 5
