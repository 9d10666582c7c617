"""Replies that are easy to misread. Each gives the child that it means, or is refused with the reason."""

import pytest

from skerry.evolve.code.blocks import join_files
from skerry.evolve.code.replies import apply_reply
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import NoEdit

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
BODY = "def f(x):\n    a = x\n    b = a\n    return 1\n"
PART = f"def part():\n    return 7\n\n{BODY}"
OVERLOADS = f"@overload\ndef f(x: int) -> int: ...\n@overload\ndef f(x: str) -> str: ...\n{BODY}"
GETTER = "    @property\n    def n(self):\n        return 1\n"
PROPERTY = f"class A(B):\n{GETTER}\n    @n.setter\n    def n(self, v):\n        self.v = v\n"
INNER = "        def m(self):\n            return 1\n"
NESTED = f"class A:\n    K = 0\n    class B:\n{INNER}        def z(self):\n            return 0\n"
JAVA = "class A {\n    int f(int a) {\n        return 0;\n    }\n    int f(long a) {\n        return 1;\n    }\n}\n"
TWINS = "def left():\n    return 0\n\ndef right():\n    return 0\n"
FILES = join_files({"program.py": "def f():\n    return 1\n", "util.py": "def g():\n    return 1\n"})
NEW_F, NEW_G = "def f():\n    return 2\n", "def g():\n    return 2\n"
SEARCH_F = "program.py\n<<<<<<< SEARCH\n    return 1\n=======\n    return 2\n>>>>>>> REPLACE\n"


def fence(code):
    return f"```\n{code}```\n"


def marked(parent, piece, comment="#"):
    return parent.replace(piece, f"{START}{piece}{END}".replace("#", comment))


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    ("main", "parent", "code"),
    [
        ("a.py", PART, "def part(): ...  # unchanged\n\n" + BODY),
        ("a.py", PART, "def part():\n    # Same as before.\n    pass\n\n" + BODY),
        ("a.py", PART, "def part():\n    # ... existing code ...\n\n" + BODY),
        ("a.py", PART, 'def part():\n    """Unchanged."""\n\n' + BODY),
        ("a.py", "T = [3, 4]\n" + BODY, "T = [...]  # unchanged\n" + BODY),
        ("a.py", OVERLOADS, BODY),
        ("a.py", PROPERTY, f"class A(B):\n{GETTER}    # ... other methods unchanged ...\n"),
        ("a.py", PROPERTY, f"class A:\n{GETTER}"),
        ("a.py", PROPERTY, GETTER),
        ("a.py", NESTED, f"class A:\n    class B:\n{INNER}"),
        ("a.py", NESTED, "class B:\n    def m(self):\n        return 1\n"),
        ("a.py", NESTED, INNER),
        (
            "a.py",
            "def f():\n    a = 1\n    b = 0\n    c = 0\n    return b\n",
            "def f():\n    a = 1\n    b = 0\n    # existing code\n",
        ),
        ("A.java", JAVA, "int f(long a) {\n    return 1;\n}\n"),
        ("A.java", JAVA, "class A {\n    ...\n    int f(long a) {\n        return 1;\n    }\n}\n"),
        (
            "a.c",
            "int f(void);\nint g(void) { return f(); }\nint f(void) { return 1; }\n",
            "int f(void) { return 1; }\n",
        ),
        (
            "a.c",
            "#ifndef A\n#define A\nint g() { return 0; }\nint f() { return 1; }\n#endif\n",
            "int f() { return 1; }\n",
        ),
        (
            "a.go",
            "package p\nfunc (a A) F() int { return 0 }\nfunc (b B) F() int { return 1 }\n",
            "func (b B) F() int { return 1 }\n",
        ),
        (
            "a.rs",
            "struct A;\nimpl A {\n    fn g(&self) {}\n}\nimpl A {\n    fn f(&self) -> u8 { 1 }\n    fn h() {}\n}\n",
            "impl A {\n    fn f(&self) -> u8 { 1 }\n}\n",
        ),
        ("a.js", "class A {\n  get n() { return 1 }\n  set n(v) {}\n}\nmodule.exports = A\n", "get n() { return 1 }\n"),
        (
            "a.ts",
            "function f(a: string): number;\nfunction f(a: any) { return 1 }\n",
            "function f(a: any) { return 1 }\n",
        ),
    ],
)
def test_what_a_rewrite_leaves_out_stays(main, parent, code, wrap):
    parent = marked(parent, parent, "#" if main == "a.py" else "//") if wrap else parent
    assert apply_reply(parent, fence(code.replace("1", "2")), main=main) == parent.replace("1", "2")


@pytest.mark.parametrize("code", [f"class A:\n    class B:\n{INNER}", f"class B:\n{INNER}", INNER])
def test_a_nested_method_finds_its_block(code):
    parent = marked(NESTED, INNER)
    assert apply_reply(parent, fence(code.replace("1", "2"))) == parent.replace("1", "2")


@pytest.mark.parametrize(
    ("main", "parent", "reply", "reason"),
    [
        ("a.py", BODY, fence("def f(x):\n    # ... existing code ...\n    return 2\n"), "which code"),
        ("a.py", BODY, fence("    b = a + 1\n"), "only a part of a function"),
        ("a.py", PART, fence("# unchanged\ndef part():\n    pass\n" + BODY), "which code"),
        ("a.md", "Hi\n", fence("<<<<<<< SERCH\nHi\n=======\nHo\n>>>>>>> REPLACE\n"), "markers"),
        ("a.py", NESTED, fence("class A:\n    def m(self):\n        return 2\n"), "which class"),
        ("a.py", f"class C:\n{INNER}class D:\n{INNER}", fence(INNER.replace("1", "2")), "which class"),
        ("A.java", JAVA, fence("int f(short a) {\n    return 2;\n}\n"), "which definition"),
        ("a.js", "const o = {\n  f() {},\n  g() {},\n}\n", fence("const o = {\n  f() { h() },\n}\n"), "leaves out g"),
        ("a.jl", "a = 1\nb = 2\nc = 3\n", fence("# ... rest unchanged\nc = 4\n"), "which code"),
        ("a.py", marked(BODY + PART[:25], BODY), fence(f"{BODY}{PART[:25]}T = part()\n"), "defined below"),
        (
            "a.py",
            "import numpy\n" + marked(BODY, BODY),
            fence(f"os.environ['N'] = '1'\nimport numpy\n{BODY}"),
            "before the imports",
        ),
        ("A.java", marked(JAVA, JAVA[10:-2], "//"), fence("import java.util.List;\n" + JAVA), "cannot be moved"),
        ("program.py", FILES, f"{SEARCH_F}*** Add File: new.py\n+K = 1\n", "no file new.py"),
        ("program.py", FILES, f"{SEARCH_F}**new.py**\n{fence('K = 1' + chr(10))}", "no file new.py"),
        ("program.py", FILES, "*** Begin Patch\n*** Delete File: util.py\n*** End Patch\n", "delete"),
        ("program.py", FILES, "--- a/util.py\n+++ b/util.py\n@@\n-def f():\n+def h():\n", "does not match util.py"),
        ("program.py", FILES, fence(NEW_F + NEW_G), "which file"),
        ("a.py", PART, SEARCH_F + fence("def part():\n    return 8\n"), "both by a diff and by a rewrite"),
        ("a.py", BODY, fence(f"<<SEARCH\n{BODY}=======\n{BODY}>>REPLACE\n"), "markers"),
        ("a.py", TWINS, "@@ def nowhere():\n-    return 0\n+    return 2\n", "matches 2 places"),
    ],
)
def test_an_unclear_reply_is_refused_with_the_reason(main, parent, reply, reason):
    with pytest.raises(NoEdit, match=reason):
        apply_reply(parent, reply, main=main)


@pytest.mark.parametrize(
    "reply",
    [
        f"{SEARCH_F}util.py\n{fence(NEW_G)}",
        fence(NEW_G) + SEARCH_F,
        "*** Update File: program.py\n-    return 1\n+    return 2\n*** End Patch\n"
        "--- a/util.py\n+++ b/util.py\n@@\n-    return 1\n+    return 2\n",
        f"{SEARCH_F}*** Add File: util.py\n+def g():\n+    return 2\n",
        fence(f"# util.py\n{NEW_G}\n# program.py\n{NEW_F}"),
        fence(f"{NEW_F}\n# --- File: util.py ---\n{NEW_G}"),
        fence(f"### FILE: b/program.py\n{NEW_F}### FILE: `util.py`\n{NEW_G}"),
        SEARCH_F + "```bash\napply_patch <<'EOF'\n*** Begin Patch\n*** Update File: util.py\n"
        "@@\n-    return 1\n+    return 2\n*** End Patch\nEOF\n```",
    ],
)
def test_every_part_of_a_reply_takes_effect(reply):
    assert apply_reply(FILES, reply) == FILES.replace("1", "2")


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("my_util.py", "**my\\_util.py**"),
        ("pkg/__init__.py", "### pkg/\\_\\_init\\_\\_.py"),
        ("pkg/__init__.py", "`__init__.py`:"),
        ("lib/util.py", "b/lib/util.py"),
        ("lib/util.py", "1. [util.py](lib/util.py)"),
        ("lib/util.py", "lib\\util.py (updated)"),
        ("my util.py", "**my util.py**"),
        ("é.py", '"b/\\303\\251.py"'),
    ],
)
def test_a_file_is_known_however_its_name_is_written(name, title):
    parent = join_files(dict.fromkeys(["program.py", "util.py", name], NEW_F.replace("2", "1")))
    for change in (fence(NEW_F), SEARCH_F.removeprefix("program.py\n")):
        assert apply_reply(parent, f"{title}\n{change}") == parent[:-2] + "2\n"


@pytest.mark.parametrize("header", ["@@ def right():", "@@ -40,1 +40,1 @@ def right():", "@@ def right("])
def test_an_anchor_chooses_between_equal_places(header):
    hunk = "\n-    return 0\n+    return 2\n"
    assert apply_reply(TWINS, header + hunk) == TWINS[:-2] + "2\n"
    assert apply_reply(TWINS, header.replace("right", "left") + hunk) == TWINS.replace("0", "2", 1)


def test_new_code_comes_after_what_it_needs_and_before_what_needs_it():
    child = apply_reply(f"{BODY}K = 3\n", fence("T = [K]\ndef f(x, t=T):\n    return t[0]\n"))
    exec(child + "assert f(0) == 3\n", {})
    parent = "int f() { return 1; }\nint g() { return 2; }\n"
    child = apply_reply(parent, fence("int f() { return g() + h(); }\nint h() { return 3; }\n"), main="a.c")
    assert child.index("int f") > max(child.index("int g"), child.index("int h"))


def test_postponed_annotations_work_in_a_block_below_frozen_code():
    code = "from __future__ import annotations\ndef f(x: Later) -> list[Later]:\n    return [x]\n"
    exec(apply_reply("import os\n" + marked(BODY, BODY), fence(code)) + "assert f(1) == [1]\n", {})


def test_go_keeps_exactly_the_imports_that_it_uses():
    parent = 'package p\nimport (\n\t"fmt"\n\t"sort"\n\t"os"\n)\n'
    parent += "func f() { sort.Ints(a) }\nfunc g() { fmt.Print(os.Args) }\n"
    child = apply_reply(parent, fence('import "os"\nfunc f() { os.Exit(1) }\n'), main="a.go")
    assert child.startswith('package p\nimport (\n\t"fmt"\n)\nimport "os"\n')


def test_a_comment_that_only_sounds_like_an_elision_is_a_comment():
    code = "def f(x):\n    # The start is unchanged.\n    a = x\n    b = a\n    return 2\n"
    assert apply_reply(BODY, fence(code)) == code


@pytest.mark.parametrize(
    ("main", "code"), [("a.js", "f(`// 1`)"), ("a.mjs", "f(/[/*]1/)"), ("a.rs", 'const S: &str = r#"" // 1"#;')]
)
def test_a_fingerprint_ignores_comments_but_not_literals_that_look_like_them(main, code):
    assert fingerprint(f"/* A note. */\n{code}\n", main) == fingerprint(code, main)
    assert fingerprint(code.replace("1", "2"), main) != fingerprint(code, main)


@pytest.mark.parametrize(("main", "kind"), [("a.rs", "impl"), ("a.js", "class")])
def test_of_two_methods_with_one_name_the_editable_one_is_meant(main, kind):
    method = f"    {'fn ' * (kind == 'impl')}size() {{\n        1\n    }}\n"
    parent = f"{kind} A {{\n{method.replace('1', '0')}}}\n{kind} B {{\n{marked(method, method, '//')}}}\n"
    assert apply_reply(parent, fence(method.replace("1", "2")), main=main) == parent.replace("1", "2")


def test_what_a_rust_method_needs_goes_inside_it():
    method, extra = "    fn f(&self) {\n        g();\n    }\n", "use std::mem;\nfn h() {}\n"
    parent = f"impl A {{\n{marked(method, method, '//')}}}\n"
    child = apply_reply(parent, fence(f"{extra}impl A {{\n{method.replace('g()', 'h()')}}}\n"), main="a.rs")
    assert child == parent.replace("g();", "use std::mem;\n        fn h() {}\n        h();")


def test_an_impl_block_does_not_replace_the_import_of_its_type():
    method = "fn f(&self) -> u8 { 1 }\n"
    parent = f"use m::A;\nimpl H for A {{\n    {method}}}\n"
    assert apply_reply(parent, fence(method.replace("1", "2")), main="a.rs") == parent.replace("1", "2")
