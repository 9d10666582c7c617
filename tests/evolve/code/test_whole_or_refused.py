"""For generated programs, edits and forms of reply, the child is the intended one or the reply is refused."""

import difflib
import textwrap
from dataclasses import dataclass, replace

from hypothesis import given, note, settings
from hypothesis import strategies as st

from skerry.evolve.code.blocks import editable_text, join_files, split_files
from skerry.evolve.code.replies import apply_reply
from skerry.evolve.errors import NoEdit

# Each language has its comment, a function, a method, and the lines around a class. Literals hold stray braces.
LANGUAGES = {
    "py": ("#", "def NAME(x):\n    s = '}'\n    return VALUE\n", "def NAME(self, x):\n    s = '}'\n    return VALUE\n",
           "class NAME:\n", ""),
    "rs": ("//", 'fn NAME(x: u8) -> [u8; 1] {\n    let s = r#"}"#;\n    [VALUE]\n}\n',
           "fn NAME(&self) -> u8 {\n    let s = '{';\n    VALUE\n}\n", "impl NAME {\n", "}\n"),
    "js": ("//", "const NAME = (x, o = {}) => {\n    const s = /}/\n    return VALUE\n}\n",
           "NAME(x) {\n    const s = `{`\n    return VALUE\n}\n", "class NAME {\n", "}\n"),
    "cpp": ("//", "static int\nNAME(int x)\n{\n    char s = '}';\n    return VALUE;\n}\n",
            "int NAME(int x) const {\n    x++; /* } */\n    return VALUE;\n}\n", "struct NAME {\n", "};\n"),
    "java": ("//", None, 'int NAME(int x) {\n    String s = "}";\n    return VALUE;\n}\n', "class NAME {\n", "}\n"),
    "go": ("//", "func NAME(x int) (int, error) {\n    s := `}`\n    return VALUE, nil\n}\n", None, None, None),
}  # fmt: skip
ELISIONS = ["... existing code ...", "... other methods unchanged ...", "rest of the code remains the same", "..."]
TITLES = ["{}", "**{}**", "### `{}`", "File: b/{}", "[{0}]({0})", "_{}_"]


@dataclass(frozen=True)
class Definition:
    name: str
    value: int = 0
    members: tuple = ()
    is_editable: bool = True
    is_changed: bool = False


def leaves(definitions):
    return [leaf for each in definitions for leaf in (leaves(each.members) if each.members else [each])]


def edited(definitions, names):
    return tuple(
        replace(each, members=edited(each.members, names), value=each.value + 500, is_changed=True)
        if names & {leaf.name for leaf in leaves([each])}
        else each
        for each in definitions
    )


def written(definitions, language, *, marked=False, unchanged="whole", in_class=False):
    """`unchanged` says what stands for a definition that has not changed."""
    comment, function, method, opening, closing = LANGUAGES[language]
    parts = []
    for each in definitions:
        if each.members:
            body = written(each.members, language, marked=marked, unchanged=unchanged, in_class=True)
            text = opening.replace("NAME", each.name) + textwrap.indent(body, "    ") + closing
        else:
            text = (method if in_class else function).replace("NAME", each.name).replace("VALUE", str(each.value))
            if marked and each.is_editable:
                text = f"{comment} EVOLVE-BLOCK-START\n{text}{comment} EVOLVE-BLOCK-END\n"
        if each.is_changed or unchanged == "whole" or (unchanged == "stub" and each.members):
            parts.append(text)
        elif unchanged == "stub" and language == "py":
            parts.append(text.partition("\n")[0] + " ...  # unchanged\n")
        elif unchanged == "stub":
            parts.append(text[: text.index("{\n")] + "{ /* unchanged */ }\n")
        elif unchanged:
            parts.append(f"{comment} {unchanged}\n")
    return "\n".join(parts)


@st.composite
def programs(draw):
    """The language, whether there are markers, and each file's definitions before and after an edit."""
    language, marked = draw(st.sampled_from(list(LANGUAGES))), draw(st.booleans())
    _, function, method, *_ = LANGUAGES[language]
    numbers = iter(range(100, 500))

    def definitions(depth):
        found = []
        for _ in range(draw(st.integers(1, 3))):
            number, may_nest = next(numbers), depth < 1 or (depth < 2 and language in ("py", "java"))
            if method and may_nest and ((not depth and not function) or draw(st.booleans())):
                found.append(Definition(f"C{number}", members=definitions(depth + 1)))
            else:
                found.append(Definition(f"f{number}", number, is_editable=not found or draw(st.booleans())))
        return tuple(found)

    names = [f"{stem}.{language}" for stem in ("main", "lib/my_util", "lib/main")[: draw(st.integers(1, 3))]]
    old = {name: definitions(0) for name in names}
    free = [each.name for file in old.values() for each in leaves(file) if each.is_editable or not marked]
    changed = draw(st.sets(st.sampled_from(free), min_size=1, max_size=3))
    return language, marked, old, {name: edited(file, changed) for name, file in old.items()}


def fence(code, label=""):
    return f"```{label}\n{code}```\n"


def changed_lines(old, new):
    return [(was, now) for was, now in zip(old.splitlines(True), new.splitlines(True), strict=True) if was != now]


def usual_forms(name, old, new, definitions, language, draw):
    """Ways to give the change of one file."""
    title, lines = draw(st.sampled_from(TITLES)).format(name) + "\n", changed_lines(old, new)
    search = "".join(f"{title}<<<<<<< SEARCH\n{was}=======\n{now}>>>>>>> REPLACE\n" for was, now in lines)
    diff = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{name}", f"b/{name}"))
    hunks = "".join(f"@@\n-{was}+{now}" for was, now in lines)
    patch = f"*** Begin Patch\n*** Update File: {name}\n{hunks}*** End Patch\n"
    styles = ["whole", "", "stub", draw(st.sampled_from(ELISIONS))]
    codes = [new, editable_text(new), *(written(definitions, language, unchanged=style) for style in styles)]
    alone = [each for each in leaves(definitions) if each.is_changed]
    lone = [written([each], language, in_class=each not in definitions) for each in alone]
    return [
        *(title + fence(code, language) for code in [*codes, "\n".join(lone)]),
        "".join(title + fence(code, language) for code in lone),
        *(search, search.replace("SEARCH", "SEARCH>"), patch, fence(patch), fence(diff, "diff")),
        f"{diff}\nThe changes:\n- It is faster.\n- It is shorter.\n",
    ]


def outcome(data, mangle):
    language, marked, old, new = data.draw(programs())
    before, after = (
        {name: written(file, language, marked=marked) for name, file in side.items()} for side in (old, new)
    )
    parts = [
        data.draw(st.sampled_from(usual_forms(name, before[name], after[name], new[name], language, data.draw)))
        for name in old
        if before[name] != after[name]
    ]
    reply, main = mangle("\n".join(parts)), f"main.{language}"
    note(f"{join_files(before)}\n{reply}")
    return code_of(apply_reply(join_files(before), reply, main=main), main), code_of(join_files(after), main)


def code_of(program, main):
    """Blank lines may differ, and nothing else."""
    return {name: list(filter(str.strip, text.split("\n"))) for name, text in split_files(program, main).items()}


@settings(max_examples=100)
@given(st.data())
def test_the_usual_forms_give_the_intended_child(data):
    child, intended = outcome(data, str)
    assert child == intended


SLIPS = [
    *(("<<<<<<< SEARCH", slip) for slip in ("<<<< search", "<<SEARCH", "**<<<<<<< SEARCH**", "<<<<<<< HEAD", "")),
    *(("=======", slip) for slip in ("====", "======= REPLACE", "-------", "")),
    *((">>>>>>> REPLACE", slip) for slip in (">>>>>>>", ">>>> REPLACE>", "REPLACE", "")),
    *(("\n```\n", slip) for slip in ("```\n", "\n``\n", "\n````\n")),
    ("\n```", " ```"), ("*** End Patch\n", ""), ("*** Begin Patch\n", ""), ("my_util", "my\\_util"), ("lib/", ""),
    ("my_util", "other"), ("@@\n", "@@ nowhere\n"), ("\n", "\r\n"),
]  # fmt: skip


@settings(max_examples=100)
@given(st.data(), st.sampled_from(SLIPS), st.sampled_from([1, -1]))
def test_a_reply_with_a_slip_gives_the_intended_child_or_is_refused(data, slip, count):
    try:
        child, intended = outcome(data, lambda reply: reply.replace(*slip, count))
    except NoEdit:
        return
    assert child == intended
