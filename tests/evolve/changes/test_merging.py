"""Three-way merges by definition."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.changes.merging import merge

BASE = "import time\n\n\ndef f(x):\n    return x\n\n\ndef g(x):\n    return -x\n"


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def merged(base, ours, theirs, filename="p.py"):
    return merge(base, edited(base, *ours), edited(base, *theirs), filename)


def test_each_gain_brings_its_imports_and_helpers():
    ours = "time\n", "time\nimport os\nimport re\n", "return x", "return os, re"
    theirs = "time\n", "time\nimport re\n\n\ndef h():\n    return re\n", "return -x", "return h()"
    assert merged(BASE, ours, theirs) == edited(
        BASE, "time\n", "time\nimport os\nimport re\n\n\ndef h():\n    return re\n", *ours[2:], *theirs[2:]
    )


def test_ours_stands_in_a_conflict_and_the_losers_helpers_go():
    theirs = "time\n", "time\nimport os\n\n\ndef h():\n    return os\n", "return x", "return h()", "-x", "2"
    assert merged(BASE, ("return x", "return 1"), theirs) == edited(BASE, "return x", "return 1", "-x", "2")


def test_reformatting_is_no_conflict():
    assert merged(BASE, ("-x", "(-x)  # negated"), ("-x", "2")) == edited(BASE, "-x", "2")


@pytest.mark.parametrize(("one", "other"), [("{}", "{}"), ("{1: 2}", "{1: 3}")])
def test_namesakes_stay_apart(one, other):
    ours, theirs = (
        ("def f", f"_T = {one}\ndef f", "return x", "return _T"),
        ("def g", f"_T = {other}\ndef g", "-x", "_T"),
    )
    exec(merged(BASE, ours, theirs), names := {})
    assert (str(names["f"](0)), str(names["g"](0))) == (one, other) and names["f"](0) is not names["g"](0)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_removed_import_stays_if_the_other_side_now_uses_it(is_swapped):
    sides = [("import time\n", "", "return x", "return 1"), ("-x", "time")]
    exec(merged(BASE, *(sides[::-1] if is_swapped else sides)), names := {})
    assert (names["f"](0), names["g"](0).__name__) == (1, "time")


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        (
            "p.py",
            "class A(B):\n    @property\n    def f(self):\n        return ONE\n"
            "    @f.setter\n    def f(self, x):\n        TWO\n",
        ),
        (
            "p.py",
            "# EVOLVE-BLOCK-START\nx = ONE\n# EVOLVE-BLOCK-END\nz = 0\n"
            "# EVOLVE-BLOCK-START\ny = TWO\n# EVOLVE-BLOCK-END\n",
        ),
        ("a.py", "### FILE: a.py\ndef f():\n    return ONE\n### FILE: b.py\ndef f():\n    return TWO\n"),
        (
            "p.c",
            "int f(int);\n/* One.\n */\nstatic int\nf(int x)\n{\n  return ONE;\n}\n"
            "static int\ng(void)\n{\n  return TWO;\n}\n",
        ),
        (
            "p.rs",
            "impl<T> A<T> {\n    #[inline]\n    pub fn f<F: Fn(u8)>() {\n        ONE\n    }\n"
            "    fn g() {\n        TWO\n    }\n}\n",
        ),
        ("p.go", "func (a *A) F() int {\n\treturn ONE\n}\nfunc (b *B) F() int {\n\treturn TWO\n}\n"),
        ("p.js", "export class A {\n  f(x = {}) {\n    return ONE\n  }\n  g () {\n    return TWO\n  }\n}\n"),
        ("p.js", "const f = (x) => ONE\nconst g = (x) => TWO\n"),
        (
            "P.java",
            "public class P {\n    int f(int x) {\n        return ONE;\n    }\n"
            "    int f(long x) {\n        return TWO;\n    }\n}\n",
        ),
    ],
)
def test_neighbouring_definitions_merge_and_one_definition_conflicts(filename, text):
    assert merged(text, ("ONE", "1"), ("TWO", "2", "ONE", "3"), filename) == edited(text, "ONE", "1", "TWO", "2")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=5))
def test_each_function_is_ours_if_we_changed_it_and_otherwise_theirs(versions):
    def program(chosen):
        parts = (
            f"def f{index}():\n    return 0\n"
            if not one
            else f"def h{index}_{one}():\n    return {one}\n\n\ndef f{index}():\n    return h{index}_{one}()\n"
            for index, one in enumerate(chosen)
        )
        return "\n\n".join(parts)

    ours, theirs = zip(*versions, strict=True)
    wanted = program([one or other for one, other in versions])
    assert merge(program([0] * len(ours)), program(ours), program(theirs), "p.py").split() == wanted.split()


def test_a_directive_or_a_label_does_not_cut_a_function_in_two():
    text = "int f(void) {\n  ONE;\n#ifdef X\n  x();\n#endif\ndone:\n  TWO;\n}\n"
    assert merged(text, ("ONE", "1"), ("TWO", "2"), "p.c") == edited(text, "ONE", "1")


def test_both_sides_add_to_gos_list_of_imports():
    text = 'import (\n\t"fmt"\n)\n\nfunc f() { ONE }\n\nfunc g() { TWO }\n'
    result = merged(text, ('"fmt"', '"fmt"\n\t"os"', "ONE", "1"), ('"fmt"', '"bytes"\n\t"fmt"', "TWO", "2"), "p.go")
    assert result == edited(text, '"fmt"', '"bytes"\n\t"fmt"\n\t"os"', "ONE", "1", "TWO", "2")
