import subprocess
import textwrap

import pytest

from skerry.evaluators.repository.edits import files_of, find_edited, patch_of, source_of
from skerry.evolve.code.blocks import Layout
from skerry.evolve.errors import InputError, Invalid
from skerry.program_files import read_program

PYTHON = """import functools

LIMIT = 3


@functools.cache
def first(x):
    return x


class Table:
    def get(self):
        return 1

    def put(self):
        return 2
"""
C = """#include <stdio.h>
int twice(int x);
/* int twice(int x) { */
static long
twice(int x) {
    if (x) { puts("}"); }
    return 2 * x;
}
int main(void) { return twice(0); }
"""


def edited(folder, files, *entries):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return find_edited(folder, list(files), entries)


@pytest.mark.parametrize(
    ("entries", "blocks"),
    [
        (["a.py:first"], ["@functools.cache\ndef first(x):\n    return x\n"]),
        (["./a.py::Table.put", "a.py:LIMIT"], ["LIMIT = 3\n", "    def put(self):\n        return 2\n"]),
        (["a.py:Table.get", "a.py:Table"], [PYTHON[PYTHON.index("class") :]]),
        (["a.py:first", "a.py"], [PYTHON]),
        (["lib/b.c:twice"], [C[C.index("static") : C.index("int main")]]),
        (["lib"], [C]),
        (["**/*.c"], [C]),
    ],
)
def test_only_what_is_named_is_editable(tmp_path, entries, blocks):
    files = edited(tmp_path, {"a.py": PYTHON, "lib/b.c": C}, *entries)
    assert list(Layout.of(source_of(files)).blocks) == blocks


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("a.py:frist", "Did you mean first?"),
        ("a.py:get", "Did you mean Table.get?"),
        ("b.c", "Did you mean lib/b.c?"),
        ("../a.py", "outside the repository"),
        ("*.rs", "is not in"),
        ("notes.txt:intro", "Edit notes.txt whole"),
        ("latin.py", "not UTF-8"),
        ("huge.py", "the limit is"),
    ],
)
def test_a_wrong_entry_is_explained(tmp_path, entry, message):
    files = {"a.py": PYTHON, "lib/b.c": C, "notes.txt": "x", "latin.py": b"# \xe9\n", "huge.py": "#" * 300_000}
    with pytest.raises(InputError) as error:
        edited(tmp_path, files, entry)
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["", ":Table.put"])
@pytest.mark.parametrize(
    "saved",
    [
        PYTHON,
        PYTHON.replace("\n", "\r\n"),
        PYTHON.replace("\n", "\r\n", 3),
        "\ufeff" + PYTHON.replace("    ", "\t"),
        PYTHON.rstrip(),
        PYTHON.replace("\n", "\r\n").rstrip(),
    ],
    ids=["lf", "crlf", "mixed", "bom", "unended", "crlf-unended"],
)
def test_a_patch_changes_only_the_edited_line(tmp_path, saved, name):
    files = edited(tmp_path, {"my lib/é.py": saved, "other.py": "x = 1\n"}, f"my lib/é.py{name}", "other.py")
    assert patch_of(source_of(files), files) == ""
    patch = patch_of(source_of(files).replace("return 2", "return 22"), files)
    subprocess.run(["git", "apply", "-"], input=patch.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "my lib/é.py").read_bytes() == saved.replace("return 2", "return 22").encode()


def test_methods_and_arrow_functions_in_other_languages(tmp_path):
    rust = "impl S {\n    #[inline]\n    pub fn cost<'a>(&self, s: &'a str) -> usize {\n        1\n    }\n}\n"
    script = "const f = (x) => {\n  return x;\n};\nf(1);\n"
    files = edited(tmp_path, {"a.rs": rust, "b.js": script}, "a.rs:S::cost", "b.js:f")
    layout = Layout.of(source_of(files))
    assert layout.blocks[0].startswith("    #[inline]") and layout.blocks[1] == script.removesuffix("f(1);\n")
    unindented = layout.filled([textwrap.dedent(block) for block in layout.blocks])
    assert files_of(unindented, files) == {"a.rs": rust, "b.js": script}


def test_a_users_file_replaces_the_one_of_its_name(tmp_path):
    seed = source_of(edited(tmp_path, {"a.py": "a = 1\n", "lib/b.py": "b = 1\n"}, "."))
    for name in ("b.py", "other.py"):
        (tmp_path / name).write_text("b = 2\n")
    assert read_program(tmp_path / "b.py", seed, "a.py") == seed.replace("b = 1", "b = 2")
    with pytest.raises(InputError, match="not clear which"):
        read_program(tmp_path / "other.py", seed, "a.py")


def test_a_program_cannot_reach_beyond_its_blocks(tmp_path):
    files = edited(tmp_path, {"a.py": PYTHON, "b.py": "x = 1\n"}, "a.py:first", "b.py")
    seed = source_of(files)
    assert files_of(seed.replace("LIMIT = 3", "LIMIT = 4"), files)["a.py"] == PYTHON
    for source in (seed + "### FILE: test_a.py\npass\n", seed + "# EVOLVE-BLOCK-START\n# EVOLVE-BLOCK-END\n" * 2):
        with pytest.raises(Invalid):
            files_of(source, files)
