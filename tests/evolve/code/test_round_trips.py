import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.code.blocks import Layout, editable_text, join_files
from skerry.evolve.code.diffs import diff_between
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.replies import apply_reply, apply_source
from skerry.evolve.errors import NoEdit

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
BLOCK = "def f():\n    return 1\n"
ONE = f"import math\nN = 3\n{START}{BLOCK}{END}print(f())\n"
TWO = f"{ONE}{START}K = 1\n{END}"
FILES = join_files({"program.py": TWO, "util.py": "J = 1\n"})
LINES = ["\n", "x = 1\n", "N = 4\n", "import math\n", "# A note.\n", BLOCK, "def g():\n    pass\n", "s = '```'\n"]
BLOCKS = st.lists(st.sampled_from(LINES), max_size=6).map("".join).filter(str.strip)


def test_editable_text_leaves_out_the_frozen_text():
    assert editable_text(ONE) == editable_text(BLOCK) == BLOCK
    assert editable_text(TWO) == f"{START}{BLOCK}{END}{START}K = 1\n{END}"
    assert editable_text(FILES) == f"### FILE: program.py\n{editable_text(TWO)}### FILE: util.py\nJ = 1\n"


@given(st.sampled_from([BLOCK, ONE, TWO, FILES]), st.data())
def test_a_child_comes_back_from_its_editable_text_its_diff_and_its_source(parent, data):
    layout = Layout.of(parent)
    child = layout.filled([data.draw(BLOCKS) for _ in layout.blocks])
    # A rewrite keeps old definitions that it leaves out, so this one leaves out none.
    longer = layout.filled([old + new for old, new in zip(layout.blocks, Layout.of(child).blocks, strict=True)])
    assert apply_reply(parent, fenced(editable_text(longer), "python")) == longer
    assert apply_source(parent, child) == child
    assert child == parent or apply_reply(parent, diff_between(parent, child)) == child


def test_a_diff_of_a_long_file_is_short():
    parent = "".join(f"def f{number}():\n    return 0\n" for number in range(500))
    child = parent.replace("f250():\n    return 0", "f250():\n    return 1")
    diff = diff_between(parent, child)
    assert apply_reply(parent, diff) == child
    assert diff.count("\n") < 10


@pytest.mark.parametrize("child", [ONE, ONE.replace("N = 3", "N = 4"), ONE.replace(BLOCK, "=======\n"), START])
def test_there_is_no_diff_to_a_child_that_no_diff_gives(child):
    assert diff_between(ONE, child) is None


@pytest.mark.parametrize("block", ["def f(:\n", 's = """\n```\n</think>\n"""\n'])
def test_a_source_is_taken_as_it_is(block):
    child = ONE.replace(BLOCK, block)
    assert apply_source(ONE, "\ufeff" + child.replace("\n", "\r\n").rstrip()) == child
    assert apply_source(ONE, block) == child


@pytest.mark.parametrize("source", ["", ONE.replace("N = 3", "N = 4"), END + START])
def test_a_source_that_changes_frozen_code_is_no_edit(source):
    with pytest.raises(NoEdit):
        apply_source(ONE, source)
