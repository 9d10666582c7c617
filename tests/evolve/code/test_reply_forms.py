import time
from contextlib import suppress

import pytest

from skerry.evolve.code.blocks import join_files
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.replies import MAX_REPLY_CHARACTERS, apply_reply
from skerry.evolve.errors import NoEdit

OLD, NEW = "def f():\n    return 1\n", "def f():\n    return 2\n"
TWO, CALLER = "def two():\n    return 2\n", "def f():\n    return two()\n"
MARKED = f"import os\n# EVOLVE-BLOCK-START\n{OLD}# EVOLVE-BLOCK-END\nprint(f())\n"
FILES = join_files({"program.py": "from util import g\n" + OLD, "lib/util.py": "def g():\n    return 1\n"})
TEXT = "Answer the question below.\n"


def fence(code, label="python"):
    return f"```{label}\n{code}```\n"


@pytest.mark.parametrize("parent", [OLD, MARKED])
@pytest.mark.parametrize(
    ("reply", "block"),
    [
        (fence(TWO) + "Then:\n" + fence(CALLER), f"{TWO}\n{CALLER}"),
        (fence(CALLER) + "It needs:\n" + fence(TWO) + fence("print(f())\n"), f"{TWO}\n{CALLER}"),
        (fence(TWO) + fence(NEW), NEW),
        (fence(TWO + NEW) + "Better still:\n" + fence(CALLER), f"{TWO}\n{CALLER}"),
        (fence(NEW) + "The original was:\n" + fence(OLD), NEW),
        (fence(NEW) + "For reference, the old version:\n" + fence("def f():\n    return 0 + 1\n"), NEW),
        (fence(NEW) + "Compare:\n" + fence(OLD), NEW),
        ("The original was:\n" + fence(OLD) + "And now:\n" + fence(NEW), NEW),
        (fence(CALLER) + "This improves on the previous one:\n" + fence(NEW), NEW),
        (fence(NEW) + fence("from program import f\nx = f()\n") + fence("2\n", "") + fence("2\n", "text"), NEW),
        (fence("-    return 1\n+    return 3\n", "diff") + "In full:\n" + fence(NEW), NEW),
        (NEW, NEW),
        (f"`{NEW.strip()}`", NEW),
        (f"<think>```python\n{OLD}```</think>{fence(NEW)}", NEW),
        (f"Here is the code:\n\n{NEW}\nIt is better.", NEW),
        (f"<think>A draft:\n```python\n{OLD}</think>\n{fence(NEW, '')}", NEW),
        (f"A draft:\n```python\n{OLD}</think>\n{fence(NEW)}", NEW),
        (f"I'm done.</think>Here's it:\n{fence(NEW)}", NEW),
    ],
)
def test_the_new_program_is_found_among_the_fences(parent, reply, block):
    assert apply_reply(parent, reply) == parent.replace(OLD, block)


def test_an_unchanged_caller_stays_beside_its_changed_function():
    changed = TWO.replace("2", "3")
    assert apply_reply(TWO + CALLER, fence(changed) + fence(CALLER)) == f"{changed}\n{CALLER}"


def test_each_block_may_come_in_its_own_fence():
    block = "# EVOLVE-BLOCK-START\nprint(1)\n# EVOLVE-BLOCK-END\n"
    first, second = block.replace("1", "2"), block.replace("1", "3")
    assert apply_reply(f"{block}N = 0\n{block}", fence(first) + fence(second)) == f"{first}N = 0\n{second}"


def test_a_function_in_its_own_fence_joins_an_indented_block():
    parent = "def f():\n    # EVOLVE-BLOCK-START\n    return 1\n    # EVOLVE-BLOCK-END\n"
    namespace = {}
    exec(apply_reply(parent, fence("    return two()\n") + fence(TWO) + fence("print(f())\n")), namespace)
    assert namespace["f"]() == 2


def test_c_functions_in_two_fences_are_both_used():
    old, two, caller = "int f() { return 1; }\n", "static int two() { return 2; }\n", "int f() { return two(); }\n"
    reply = fence(caller, "c") + fence(two, "c") + "The original was:\n" + fence(old, "c")
    assert apply_reply(old, reply, main="a.c") == f"{two}\n{caller}"


@pytest.mark.parametrize(
    "opening",
    [
        *(f"{title}\n```python\n" for title in ["**util.py**", "util.py:", "## lib/util.py\n", "Change `util.py`:"]),
        "### FILE: lib/util.py\n```python\n",
        "```python\n# util.py\n",
        '```python title="lib/util.py"\n',
        "```python:util.py\n",
        "```util.py\n",
    ],
)
def test_a_named_file_changes_and_no_other(opening):
    child = apply_reply(FILES, f"{opening}K = 2\n```\nUse it so:\n{fence('print(f())' + chr(10))}")
    assert child == FILES + "K = 2\n"


def test_code_goes_to_the_file_whose_names_it_defines():
    assert apply_reply(FILES, "It is called by program.py:\n" + fence("def g():\n    return 2\n")) == FILES[:-2] + "2\n"
    both = fence("def g():\n    return 2\n") + fence("from util import g\n" + NEW)
    assert apply_reply(FILES, both) == FILES.replace("1", "2")
    with pytest.raises(NoEdit, match=r"no file other\.py"):
        apply_reply(FILES, "**other.py**\n" + fence("K = 2\n"))


def test_a_named_file_settles_where_a_search_block_applies():
    reply = "**util.py**\n" + fence("<<<<<<< SEARCH\n    return 1\n=======\n    return 2\n>>>>>>> REPLACE\n")
    assert apply_reply(FILES, reply) == FILES[:-2] + "2\n"


@pytest.mark.parametrize("main", ["prompt.md", "prompt.txt"])
@pytest.mark.parametrize("label", ["", "markdown", "text"])
@pytest.mark.parametrize("ending", ["", "Be brief.\n"])
def test_a_text_that_holds_a_fence_is_taken_whole_or_not_at_all(main, label, ending):
    labelled, bare = (f"{TEXT}{fence('x = 1' + chr(10), inner)}{ending}" for inner in ("python", ""))
    assert apply_reply(TEXT, fence(labelled, label), main=main) == labelled
    assert apply_reply(TEXT, fenced(bare, label), main=main) == bare
    for parent, reply in [(TEXT, fence(bare, label)), (TEXT, labelled), (labelled, bare)]:
        with pytest.raises(NoEdit):
            apply_reply(parent, reply, main=main)


@pytest.mark.parametrize("label", ["", "text"])
def test_the_new_text_is_told_from_the_old(label):
    old, new = "The original was:\n" + fence(TEXT, label), "The new one:\n" + fence("Be brief.\n", label)
    assert apply_reply(TEXT, old + new, main="a.txt") == apply_reply(TEXT, new + old, main="a.txt") == "Be brief.\n"


@pytest.mark.parametrize("reasoning", ["", "<think>Hm.</think>\n", "Hm.\n</think>\n"])
@pytest.mark.parametrize(
    "value", ['"a </think> b"', "'</think>'", '"""\n<think>\nx\n</think>\n"""', "1  # Cut at </think> here."]
)
def test_reasoning_tags_in_the_code_are_code(reasoning, value):
    code = OLD.replace("1", value)
    assert apply_reply(OLD, reasoning + fence(code)) == code
    assert apply_reply(OLD, f"{reasoning}<<<<<<< SEARCH\n{OLD}=======\n{code}>>>>>>> REPLACE") == code
    assert apply_reply(OLD, code) == code


def test_a_search_block_in_a_string_is_code():
    code = OLD.replace("1", '"""\n<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE\n"""')
    assert apply_reply(OLD, fence(code)) == code


@pytest.mark.parametrize("wrap", [str, lambda diff: f"Try:\n{diff}\nDone.", lambda diff: fence(diff, "diff")])
@pytest.mark.parametrize(
    "header", ["--- a/program.py\n+++ b/program.py\n@@ -3,2 +3,2 @@\n", "@@ -90 +9,7 @@\n", "@@\n"]
)
def test_a_unified_diff_applies_whatever_its_line_numbers(wrap, header):
    assert apply_reply(MARKED, wrap(f"{header} def f():\n-    return 1\n+    return 2\n")) == MARKED.replace(OLD, NEW)


def test_a_unified_diff_may_name_its_file_and_add_an_import():
    assert apply_reply(FILES, "--- a/util.py\n+++ b/util.py\n@@\n-    return 1\n+    return 2\n") == FILES[:-2] + "2\n"
    assert apply_reply(MARKED, "@@ -0,0 +1 @@\n+import math\n") == MARKED.replace(OLD, "import math\n" + OLD)


def test_only_a_right_line_number_settles_an_ambiguous_hunk():
    assert apply_reply("x = 1\nx = 1\n", "@@ -2 +2 @@\n-x = 1\n+x = 2\n") == "x = 1\nx = 2\n"
    with pytest.raises(NoEdit, match="hunk 1 matches 2 places"):
        apply_reply("x = 1\nx = 1\n", "@@ -7 +7 @@\n-x = 1\n+x = 2\n")


@pytest.mark.parametrize(
    ("main", "code"), [("a.py", 'knobs = {"width": 1}'), ("a.py", "W: int = 1"), ("a.c", "int f() { return 1; }")]
)
def test_bare_code_is_applied(main, code):
    assert apply_reply(code + "\n", code.replace("1", "2"), main=main) == code.replace("1", "2") + "\n"


@pytest.mark.parametrize("main", ["a.py", "a.c", "a.txt"])
@pytest.mark.parametrize("reply", ["Sorry", "knobs", "knobs: unchanged", "42", "Set knobs = 2 and see.", "# A title"])
def test_prose_is_no_edit(main, reply):
    with pytest.raises(NoEdit, match="neither"):
        apply_reply("knobs = 1\n", reply, main=main)


def test_a_search_that_fails_quotes_the_line_that_is_missing():
    with pytest.raises(NoEdit, match="no line `return 7`"):
        apply_reply(OLD, "<<<<<<< SEARCH\ndef f():\n    return 7\n=======\n>>>>>>> REPLACE")


@pytest.mark.parametrize("piece", [" ", "a ", "'", '"\\', "`", "```\n", "/*", "(", "</think>'", "total = 1 + 2 + 3\n"])
def test_a_long_reply_takes_seconds_at_most(piece):
    text = piece * (MAX_REPLY_CHARACTERS // len(piece) // 2)
    search = f"<<<<<<< SEARCH\n{text}x\n=======\n>>>>>>> REPLACE"
    started = time.process_time()
    for parent, reply in [(MARKED, text), (MARKED, fence(f"{text} # EVOLVE-BLOCK-START\n")), (text * 2, search)]:
        with suppress(NoEdit):
            apply_reply(parent, reply)
    assert time.process_time() - started < 10
