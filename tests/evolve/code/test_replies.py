from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry import Problem
from skerry.evolve.code.blocks import Layout, join_files, split_files, without_markers
from skerry.evolve.code.replies import NoEdit, apply_reply
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.operators.completion.functions import FENCE, functions_of
from skerry.evolve.operators.completion.replies import function_end
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.search.deduplication import Intake
from skerry.evolve.types import Completion, Outcome, Prompt, Proposal
from support.tools import program

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
HEAD, BLOCK, TAIL = "import math\nN = 3\n", "def f():\n    x = 1\n    return x * N\n", "def main():\n    return f()\n"
PARENT = HEAD + START + BLOCK + END + TAIL
NEW = BLOCK.replace("x = 1", "x = 2")
CHILD = PARENT.replace(BLOCK, NEW)


def diff(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"


def fence(code):
    return f"Here it is:\n```python\n{code}```\nThat is better."


def received(text, **options):
    intake = Intake("program.py", 0, {fingerprint(PARENT, "program.py"): 0}, None)
    proposal = Proposal(1, 0, "diff", (program(0, 0, source=PARENT),), Prompt("", ""), 0)
    return intake.receive(proposal, Completion(text, **options))


@pytest.mark.parametrize(
    "reply",
    [
        diff("    x = 1", "    x = 2"),
        diff("x = 1", "x = 2"),
        diff("x=1", "x = 2"),
        diff("x = 1\nreturn x * N", "x = 2\nreturn x * N"),
        diff("    x = 1", "    x = 2").replace("\n", "\r\n"),
        fence(diff("    x = 1", "    x = 2")),
        fence(NEW),
        fence(CHILD),
        fence(START + NEW + END),
        fence(HEAD + START + NEW + TAIL),
        fence(HEAD + NEW + END + TAIL),
        fence(HEAD + NEW + TAIL),
        fence(NEW) + "\n```python\nprint(f())\n```",
        f"<think>{fence(BLOCK.replace('1', '9'))}</think>{fence(NEW)}",
        f"{diff('    x = 1', '    x = 9')}</think>{fence(NEW)}",
    ],
)
def test_every_form_of_one_edit_gives_the_same_child(reply):
    assert apply_reply(PARENT, reply) == CHILD


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (diff("    x = 1", "    x = 2") + diff("y = 5", "y = 6"), "block 2 does not match"),
        (diff("x", "z"), "matches 2 places"),
        (diff("N = 3", "N = 0"), "outside the evolve block"),
        (fence(CHILD.replace("N = 3", "N = 0")), "outside the evolve block"),
        (fence("import math\nN = 0\n" + NEW + TAIL), "outside the evolve block"),
        (diff("    x = 1", "    x = 1\n" + END + "N = 0\n" + START), "outside the evolve block"),
        ("I would make it faster.", "neither"),
        ("", "neither"),
        (f"<think>{fence(NEW)}", "inside its reasoning"),
        ("<<<<<<< SEARCH\n    x = 1\n=======\n    x = 2\n", "closing"),
        ("x" * 500_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_unusable_replies_are_no_edit_with_the_reason(reply, reason):
    result = received(reply).evaluation
    assert result.outcome is Outcome.NO_EDIT
    assert reason in result.feedback


def test_a_truncated_reply_is_never_evaluated():
    attempt = received(fence(NEW), truncated=True)
    assert (attempt.evaluation.outcome, attempt.source) == (Outcome.TRUNCATED, None)


def test_other_comments_and_spacing_are_a_duplicate():
    reply = fence('def f():\n    """Doc."""\n\n    x=1  # one\n    return (x*N)\n')
    assert received(reply).evaluation.outcome is Outcome.DUPLICATE
    assert received(fence(NEW)).evaluation is None


def test_a_syntax_error_needs_no_sandbox():
    assert received(diff("    x = 1", "    x = = 1")).evaluation.outcome is Outcome.ERROR


def test_a_parent_is_shown_verbatim_and_survives_a_rewrite():
    source = 'def f():\n\n\n    return """\n```\n$parent\n```\n"""\n'
    prompt = Prompts(Problem(source, len), None).render("rewrite", [program(0, 1, source=source)])
    assert f"````python\n{source}````" in prompt.user
    assert apply_reply("def f(): pass\n", fence(source)) == source


@pytest.mark.parametrize(("cut", "shown"), [(0, PARENT), (-1, HEAD + TAIL)])
def test_a_function_that_the_prefill_holds_is_not_shown_twice(cut, shown):
    (function,) = functions_of(PARENT)
    prefill, parent = function.prefill(function.cuts[cut]), program(0, 1.5, source=PARENT, feedback="too low")
    prompt = Prompts(Problem(PARENT, len), None).render("complete", [parent], function=function, prefill=prefill)
    assert f"(score 1.5):\n```python\n{without_markers(shown)}```\nFeedback: too low" in prompt.user


def test_several_blocks_and_files_are_edited_apart():
    parent = join_files({"program.py": PARENT + START + "K = 1\n" + END, "lib/util.py": "J = 1\n"})
    child = split_files(apply_reply(parent, diff("K = 1", "K = 2") + diff("J = 1", "J = 2")), "program.py")
    assert child == {"program.py": PARENT + START + "K = 2\n" + END, "lib/util.py": "J = 2\n"}
    assert apply_reply(parent, fence("### FILE: lib/util.py\nJ = 3\n")) == parent.replace("J = 1", "J = 3")
    with pytest.raises(NoEdit, match="no file"):
        apply_reply(parent, fence("### FILE: ../other.py\nJ = 3\n"))


def test_a_c_rewrite_keeps_its_frame():
    parent = (
        "#include <stdio.h>\n// EVOLVE-BLOCK-START\nint f() { return 1; }\n"
        "// EVOLVE-BLOCK-END\nint main() { return f(); }\n"
    )
    reply = "```c\n#include <stdio.h>\nint f() { return 2; }\nint main() { return f(); }\n```"
    assert apply_reply(parent, reply, main="program.c") == parent.replace("return 1", "return 2")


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
    opening = FENCE + "def f():"
    assert function_end(opening + body + rest) == len(opening + body)
    assert apply_reply(PARENT, opening + body + rest, prefill=opening) == PARENT.replace(
        BLOCK, f"def f():{body.rstrip()}\n"
    )


PIECES = [START, END, "```", "```python\n", "\n", "<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "<think>",
          "</think>", '"""', "    ", "\t", "### FILE: a\n", "\x00", *PARENT.splitlines(keepends=True)]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=25).map("".join), st.booleans())
def test_no_reply_can_crash_the_parser_or_touch_the_frame(text, completing):
    prefill = (FENCE + "def f():") * completing
    with suppress(NoEdit):
        assert Layout.of(apply_reply(PARENT, prefill + text, prefill=prefill)).frame == Layout.of(PARENT).frame


@pytest.mark.parametrize(
    ("reply", "kept"), [(" 2 * (N - 1) - junk", " 2 * (N - 1)"), (" -1e-3 + 1", " -1e-3"), (" N ** -1\n", " N ** -1")]
)
def test_a_continued_expression_takes_one_term(reply, kept):
    prefill = FENCE + "def f():\n    return N +"
    assert apply_reply(PARENT, prefill + reply, prefill=prefill) == PARENT.replace(
        BLOCK, f"def f():\n    return N +{kept}\n"
    )
