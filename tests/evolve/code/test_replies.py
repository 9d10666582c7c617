from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.code.blocks import Layout, join_files, split_files
from skerry.evolve.code.replies import apply_reply
from skerry.evolve.errors import NoEdit

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
HEAD, BLOCK, TAIL = "import math\nN = 3\n", "def f():\n    x = 1\n    return x * N\n", "def main():\n    return f()\n"
PARENT = HEAD + START + BLOCK + END + TAIL
NEW = BLOCK.replace("x = 1", "x = 2")
CHILD = PARENT.replace(BLOCK, NEW)


def diff(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"


def fence(code):
    return f"Here it is:\n```python\n{code}```\nThat is better."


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
    with pytest.raises(NoEdit, match=reason):
        apply_reply(PARENT, reply)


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


PIECES = [START, END, "```", "```python\n", "\n", "<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "<think>",
          "</think>", '"""', "    ", "\t", "### FILE: a\n", "\x00", *PARENT.splitlines(keepends=True)]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=25).map("".join))
def test_no_reply_can_crash_the_parser_or_touch_the_frame(text):
    with suppress(NoEdit):
        assert Layout.of(apply_reply(PARENT, text)).frame == Layout.of(PARENT).frame
