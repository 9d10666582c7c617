import ast
import time

import pytest

from skerry.evolve.code.blocks import editable_text, join_files, without_markers
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.replies import apply_reply, apply_source
from skerry.evolve.errors import NoEdit

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
METHOD = f"    {START}    def m(self):\n        return 1\n    {END}"
CLASS = f"N = 3\nclass A:\n{METHOD}    def z(self):\n        return 5\n"
SEVERAL = f"{START}K = 1\nJ = 1\n{END}{CLASS}"
G, F = "def g(x):\n    return _h(x)\n", "\ndef f():\n    return g(K)\n"
MODULE = f"import math\nK = 2\n\ndef _h(x):\n    return x\n\n{G}{F}"


def fences(*codes):
    return "\nThen:\n".join(fenced(code, "") for code in codes) + "\n"


def diff(search, replacement):
    return f"<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE\n"


def value_of(expression, program):
    namespace = {}
    exec(program, namespace)
    return eval(expression, namespace)


@pytest.mark.parametrize("parent", [CLASS, SEVERAL])
@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("above", "value"),
    [("import math\n", "math.floor(2.5)"), ("Y = 1\nZ = Y + 1\n", "Z"), ("def two():\n    return 2\n", "two()")],
)
def test_a_method_sees_what_the_reply_defines_above_it(parent, apart, above, value):
    method = f"def m(self):\n    return {value}\n"
    child = apply_reply(parent, fences(above, method) if apart else fences(above + method))
    assert value_of("A().m()", child) == 2
    assert value_of("A().m()", apply_reply(child, fences(method.replace("return", "return 1 +")))) == 3
    assert value_of("A().m()", apply_reply(child, fences(above + method.replace("return", "return 1 +")))) == 3


def test_members_stay_in_their_class_and_frozen_names_stay_frozen():
    code = "Z = 2\ndef two(self):\n    return self.Z\ndef m(self):\n    two = self.two()\n    return two\n"
    assert value_of("A().m()", apply_reply(CLASS, fences(code))) == 2
    with pytest.raises(NoEdit, match="N = 4"):
        apply_reply(CLASS, fences("N = 4\ndef m(self):\n    return N\n"))


@pytest.mark.parametrize(
    "rest", ["", "    # ... existing methods unchanged ...\n", "    ...\n", "    def z(self): ...\n"]
)
def test_a_class_may_leave_out_its_frozen_methods(rest):
    method = "    def m(self):\n        return 2\n"
    for body in (rest + method, method + rest):
        assert apply_reply(CLASS, fences(f"class A:\n{body}")) == CLASS.replace("return 1", "return 2")
    with pytest.raises(NoEdit, match="return 6"):
        apply_reply(CLASS, fences(f"class A:\n{method}    def z(self):\n        return 6\n"))


@pytest.mark.parametrize("parent", [MODULE, f"{START}{MODULE}{END}"])
def test_a_lone_function_keeps_every_other_definition(parent):
    code = "def g(x):\n    return math.floor(x + 1.5)\n"
    child = apply_reply(parent, fences(code))
    assert value_of("f()", child) == 3
    assert child == parent.replace(G, code)
    assert without_markers(apply_source(parent, code)) == code


def test_a_table_stays_with_the_code_that_fills_it_and_a_script_still_runs():
    parent = "T = []\nfor i in range(3):\n    T.append(i)\ndef g():\n    return T[1]\nif True:\n    out = g()\n"
    assert value_of("out", apply_reply(parent, fences("def g():\n    return T[2]\n"))) == 2
    assert "T.append" not in apply_reply(parent, fences("T = [7]\ndef g():\n    return T[0]\n"))


def test_a_lone_c_function_keeps_its_macros_types_and_tables():
    kept = "#include <math.h>\n#define N 2\ntypedef struct {\n    int a;\n} P;\nstatic const P C[N] = {{1}, {2}};\n"
    parent = kept + "static int h() { return 1; }\nint f() { return C[0].a + h(); }\n"
    code = "int f() { return C[1].a; }\n"
    assert apply_reply(parent, fences(code), main="a.c") == parent.replace("C[0].a + h()", "C[1].a")


def test_a_definition_that_another_file_uses_stays():
    parent = join_files({"program.py": "from util import _h\n", "util.py": MODULE})
    assert "def _h" in apply_reply(parent, "**util.py**\n" + fences("def g(x):\n    return x\n"))


@pytest.mark.parametrize("parent", [CLASS, SEVERAL, without_markers(CLASS)])
@pytest.mark.parametrize(
    ("above", "value"), [("import math\n", "math.floor(2.5)"), ("def two():\n    return 2\n", "two()")]
)
def test_a_diff_gets_what_it_needs_from_a_fence(parent, above, value):
    edit = diff("        return 1\n", f"        return {value}\n")
    child = apply_reply(parent, fences(above, "import unused\n") + edit)
    assert value_of("A().m()", child) == 2
    assert "unused" not in child


def test_a_search_may_span_the_blocks_as_the_prompt_shows_them():
    shown = editable_text(SEVERAL).removeprefix(START)
    assert apply_reply(SEVERAL, diff(shown, shown.replace("1", "2"))) == SEVERAL.replace("1", "2")


def test_one_of_several_blocks_is_placed_by_its_names():
    for code in (METHOD, without_markers(METHOD), "class A:\n" + METHOD):
        assert apply_reply(SEVERAL, fences(code.replace("1", "2"))) == SEVERAL.replace("return 1", "return 2")
    assert apply_reply(SEVERAL, fences("K = 2\nJ = 1\n")) == SEVERAL.replace("K = 1", "K = 2")
    for parent, code in [(SEVERAL, "Q = 1\n"), (f"{SEVERAL}{START}K = 4\n{END}", "K = 2\n")]:
        with pytest.raises(NoEdit, match="markers of all"):
            apply_reply(parent, fences(code))


@pytest.mark.parametrize("lead", ["{}\n", "<think>{}</think>\n", "{}\n</think>\n"])
@pytest.mark.parametrize("marked", [False, True])
def test_the_commonest_replies_are_cheap(monkeypatch, lead, marked):
    frozen = "".join(f'def r{n}(x):\n    """Reports."""\n    return x + {n}\n\n' for n in range(2000))
    parent = frozen + (f"{START}{MODULE}{END}" if marked else MODULE)
    child = parent.replace("K = 2", "K = 3")
    answers = [diff("K = 2\n", "K = 3\n"), *map(fences, (child, editable_text(child), without_markers(child)))]
    monkeypatch.setattr(ast, "parse", None)
    started = time.process_time()
    for answer in answers:
        assert apply_reply(parent, lead.format("It's `K` that matters here.\n" * 1000) + answer) == child
    assert time.process_time() - started < 0.1
