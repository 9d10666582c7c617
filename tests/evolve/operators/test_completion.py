"""Completion mode: where a prefilled reply ends, what its prompt shows, and a child as a demonstration."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry import Problem, Settings
from skerry.evolve.code.blocks import Layout, without_markers
from skerry.evolve.errors import NoEdit
from skerry.evolve.operators.completion.demonstrations import as_continuation
from skerry.evolve.operators.completion.functions import FENCE, functions_of
from skerry.evolve.operators.completion.operator import prefilled
from skerry.evolve.operators.completion.replies import apply_completion, reply_end
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.prompts import Prompts
from support.tools import program

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
HEAD, BLOCK, TAIL = "import math\nN = 3\n", "def f():\n    x = 1\n    return x * N\n", "def main():\n    return f()\n"
PARENT, PREFILL = HEAD + START + BLOCK + END + TAIL, FENCE + "def f():"
PIECES = [START, END, "```", "\n", '"""', "    ", "\t", "### FILE: a\n", "\x00", *PARENT.splitlines(keepends=True)]


@pytest.mark.parametrize(("cut", "shown"), [(0, PARENT), (-1, HEAD + TAIL)])
def test_a_function_that_the_prefill_holds_is_not_shown_twice(cut, shown):
    (function,), context = functions_of(PARENT), PromptContext(0, [program(0, 1.5, source=PARENT, feedback="too low")])
    prompts = Prompts(Problem(PARENT, len), Settings())
    prompt = prefilled(prompts, "complete", context, function, function.prefill(function.cuts[cut]))
    assert f"(score 1.5):\n```python\n{without_markers(shown)}```\nFeedback: too low" in prompt.user


@pytest.mark.parametrize(
    ("body", "rest"),
    [
        ("\n    return 2\n", "    print('dead')\n"),
        ("\n    return (1 +\n2)\n", "\nprint(f())"),
        ("\n    if N:\n        return 1\n    x = 2\n", "def g():\n"),
        ("\n    x = '''\n```\n'''\n", "```\nSo"),
        ("\n    return '#' * 2  ", "# a long story"),
    ],
)
def test_a_completion_stops_where_its_function_ends(body, rest):
    assert reply_end(PREFILL + body + rest, PREFILL) == len(PREFILL + body)
    assert apply_completion(PARENT, PREFILL + body + rest, PREFILL) == PARENT.replace(
        BLOCK, f"def f():{body.rstrip()}\n"
    )


@pytest.mark.parametrize(
    ("reply", "kept"), [(" 2 * (N - 1) - junk", " 2 * (N - 1)"), (" -1e-3 + 1", " -1e-3"), (" N ** -1\n", " N ** -1")]
)
def test_a_continued_expression_takes_one_term(reply, kept):
    prefill = PREFILL + "\n    return N +"
    assert apply_completion(PARENT, prefill + reply, prefill) == PARENT.replace(
        BLOCK, f"def f():\n    return N +{kept}\n"
    )


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=25).map("".join))
def test_no_completion_can_crash_the_parser_or_touch_the_frame(text):
    with suppress(NoEdit):
        assert Layout.of(apply_completion(PARENT, PREFILL + text, PREFILL)).frame == Layout.of(PARENT).frame


@pytest.mark.parametrize(
    ("child", "kept", "reply"),
    [
        ("y - 2 * z + x", " y + x -", " 2 * z\n"),
        ("x + y + 1 + 2", " x + y", " + 1 + 2\n"),
        ("x * y", " x", " * y\n"),
        ("z", "", " z\n"),
    ],
)
def test_a_discovery_is_retold_as_a_continuation_of_its_parent(child, kept, reply):
    before, after = (functions_of(f"def f(x):\n    return {value}\n")[0] for value in ("x + y", child))
    assert as_continuation(before, after) == (f"```python\ndef f(x):\n    return{kept}", reply)
