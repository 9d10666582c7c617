import pytest

from skerry.evolve.code.blocks import Layout, MarkerError, editable_text, without_markers
from skerry.evolve.code.diffs import diff_between
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.replies import apply_reply, apply_source
from skerry.evolve.errors import NoEdit

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
HEAD = '"""Packs circles.\n\nIt is slow.\n"""\nfrom math import sqrt\n\nN = 4  # The count.\n\n'
TAIL = '\n\ndef main():\n    """Runs it."""\n    return f() * N\n\nif __name__ == "__main__":\n    print(main())\n'
TOP = f"{HEAD}{START}def f():\n    return 1\n{END}{TAIL}"
IN_FUNCTION = (
    f'{HEAD}def f():\n    """Scores."""\n    a = sqrt(N)\n    {START}    b = 1\n    {END}    return a * b / 2\n{TAIL}'
)
IN_CLASS = (
    f"{HEAD}class A:\n    {START}    def g(self):\n        return 1\n    {END}\ndef f():\n    return A().g()\n{TAIL}"
)
AFTER_CODE = f"{HEAD}def f():  {START}    return 1\n{END}{TAIL}"
C_TOP = (
    f"#include <stdio.h>\n/* Packs. */\n//{START[1:]}int f() {{\n    return 1;\n}}\n//{END[1:]}int main() {{ f(); }}\n"
)
C_BODY = f"#include <stdio.h>\n/* Packs. */\nint f()\n{{\n    //{START[1:]}    return 1;\n    //{END[1:]}}}\n"


def as_diff(parent, edited):
    return f"<<<<<<< SEARCH\n{parent}=======\n{edited}>>>>>>> REPLACE\n"


FORMS = pytest.mark.parametrize(
    "form",
    [lambda _, edited: fenced(edited, ""), lambda _, edited: fenced(without_markers(edited), ""), as_diff],
    ids=["marked", "unmarked", "diff"],
)
PARENTS = pytest.mark.parametrize(
    "parent", [TOP, IN_FUNCTION, IN_CLASS, AFTER_CODE], ids=["top", "function", "class", "after-code"]
)


def result_of(program):
    namespace = {"__name__": "program"}
    exec(program, namespace)
    return namespace["main"]()


@FORMS
@PARENTS
@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("from math", "import math\nfrom math", "math.floor(2.5)"),
        ("from math", "try:\n    import math\nexcept ImportError:\n    math = None\nfrom math", "math.floor(2.5)"),
        ("import sqrt", "import sqrt, floor", "floor(2.5)"),
        ("from math", "from __future__ import annotations\nimport math\nfrom math", "math.floor(2.5)"),
        ("N = 4", "K = [\n    2,\n]\nN = 4", "K[0]"),
        ("N = 4", 'S = """a\n"""\nN = 4', "len(S)"),
        ("def main", "@staticmethod\ndef two():\n    x = 2\n\n    return x\n\ndef main", "two()"),
    ],
)
def test_an_addition_to_the_frozen_text_moves_into_the_block(form, parent, old, new, value):
    edited = parent.replace(" 1\n", f" {value}\n").replace(old, new)
    child = apply_reply(parent, form(parent, edited))
    assert Layout.of(child).frame == Layout.of(parent).frame
    assert result_of(child) == 8


@FORMS
@PARENTS
def test_reworded_comments_and_docstrings_are_ignored(form, parent):
    child = edited = parent.replace(" 1\n", " 2\n")
    for word in ("It is slow", "The count", "Runs it", "Scores"):
        edited = edited.replace(word, "Other words")
    assert apply_reply(parent, form(parent, edited)) == child


@FORMS
@PARENTS
@pytest.mark.parametrize(
    ("old", "new", "quote"),
    [
        ("N = 4", "N = 5", "N = 5"),
        ("f() * N", "f() * N * 2", r"return f\(\) \* N \* 2"),
        ("from math", "from cmath", "from cmath"),
        ("def main", "@cache\ndef main", "@cache"),
        ("print(main())", "print(9)", "print"),
    ],
)
def test_changed_frozen_code_is_no_edit_that_quotes_it(form, parent, old, new, quote):
    with pytest.raises(NoEdit, match=f"outside the evolve block, at `{quote}"):
        apply_reply(parent, form(parent, parent.replace(" 1\n", " 2\n").replace(old, new)))


def test_a_diff_may_add_an_import_by_matching_only_frozen_text_but_may_remove_none():
    edit = as_diff("    return 1\n", "    return math.floor(2.5)\n")
    assert (
        result_of(apply_reply(TOP, edit + as_diff("from math import sqrt\n", "import math\nfrom math import sqrt\n")))
        == 8
    )
    with pytest.raises(NoEdit, match="at `from math import sqrt`"):
        apply_reply(TOP, edit + as_diff("from math import sqrt\n", ""))


@pytest.mark.parametrize("code", ["import math\nb = math.floor(2.5)\n", "import math\n\n    b = math.floor(2.5)\n"])
def test_an_import_above_a_lone_indented_block_is_indented_with_it(code):
    assert result_of(apply_source(IN_FUNCTION, code)) == 8


def test_a_block_inside_a_string_is_taken_as_it_is():
    parent, text = f'PROMPT = """\n{START}Be brief.\n{END}"""\n', "# Rules\n  - Don't (ever) ramble.\n"
    assert apply_source(parent, text) == parent.replace("Be brief.\n", text)


def test_each_function_that_needs_an_import_gets_it():
    parent = f"def f():\n    {START}    return 1\n    {END}def main():\n    {START}    return f() + 1\n    {END}"
    assert result_of(apply_source(parent, "import math\n" + parent.replace("1", "math.floor(2.5)"))) == 4


def test_an_addition_that_cannot_go_in_the_block_is_no_edit():
    parent = f"knobs = {{\n    {START}    'a': 1,\n    {END}}}\n"
    with pytest.raises(NoEdit, match=r"`import math` .* cannot be moved inside `knobs"):
        apply_source(parent, "import math\n" + parent)
    with pytest.raises(NoEdit, match="cannot be moved inside"):
        apply_source(C_BODY, "int two() { return 2; }\n" + C_BODY, main="a.c")


@FORMS
@pytest.mark.parametrize(
    ("parent", "added"),
    [
        (C_TOP, "#include <math.h>\n"),
        (C_TOP, "#define K 2\n"),
        (C_TOP, "static const double K[2] = {1, 2};\n"),
        (C_TOP, "template <typename T>\nstd::vector<T> *two(T x)\n{\n    return 0;\n}\n"),
        (C_BODY, "#include <math.h>\n"),
    ],
)
def test_additions_to_c_move_into_the_block(form, parent, added):
    edited = parent.replace("return 1", "return 2").replace("/* Packs. */\n", added + "/* Reworded. */\n")
    if parent is C_TOP:
        edited = edited.replace("/* Reworded. */\n", "")
    layout = Layout.of(apply_reply(parent, form(parent, edited), main="a.cpp"))
    assert layout.frame == Layout.of(parent).frame
    assert layout.blocks[0].lstrip() == added + Layout.of(parent).blocks[0].replace("1", "2")


@FORMS
def test_frozen_prose_may_not_change(form):
    parent = f"You are a careful solver.\nKeep to the rules.\n<!--{START[1:-1]} -->\nThink.\n<!--{END[1:-1]} -->\n"
    child = parent.replace("Think.", "Think twice.")
    assert apply_reply(parent, form(parent, child), main="prompt.md") == child
    with pytest.raises(NoEdit, match="outside the evolve block"):
        apply_reply(parent, form(parent, child.replace("careful", "quick")), main="prompt.md")


@pytest.mark.parametrize(
    ("first", "last", "main"),
    [
        ("def f():  # EVOLVE-BLOCK-START\n", "    return x  # EVOLVE-BLOCK-END\n", "a.py"),
        ("int f() { // EVOLVE-BLOCK-START\n", "} /* EVOLVE-BLOCK-END */\n", "a.c"),
    ],
)
def test_a_marker_after_code_freezes_its_line(first, last, main):
    parent, child = f"{first}    x = 1;\n{last}", f"{first}    x = 2;\n{last}"
    assert Layout.of(parent).frame == (first, last)
    assert "EVOLVE" not in without_markers(parent)
    for reply in (fenced(editable_text(child), ""), fenced(without_markers(child), ""), diff_between(parent, child)):
        assert apply_reply(parent, reply, main=main) == child


@pytest.mark.parametrize("seed", [f"def f():  {START}    return 1\n", f"def f():  {START}    return 1  {END}"])
def test_markers_after_code_that_enclose_nothing_are_refused_with_the_remedy(seed):
    with pytest.raises(MarkerError, match=r"of (its|their) own"):
        Layout.of(seed)


@pytest.mark.parametrize(
    "text",
    [
        'x = "# EVOLVE-BLOCK-START"\n',
        '"""\nx = 1  # EVOLVE-BLOCK-START\n"""\n',
        "Write your code after # EVOLVE-BLOCK-START\n",
        "# The block begins at # EVOLVE-BLOCK-START\n",
        "EVOLVE-BLOCK-START opens a block.\n",
        "# EVOLVE-BLOCK-START and EVOLVE-BLOCK-END enclose a block.\n",
    ],
)
def test_a_mention_of_a_marker_is_not_a_marker(text):
    assert Layout.of(text).blocks == (text,)
