"""Keeping the old definitions that a rewrite leaves out, as it does when it shows only what has changed."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from skerry.evolve.code.blocks import Layout, with_final_newline
from skerry.evolve.code.frozen import MarkedFile
from skerry.evolve.code.statements import Line, Statement, imports_end, read_lines, statements_of, text_of
from skerry.evolve.code.syntax import is_c_like

_WORD = re.compile(r"\w+")
# A string, an attribute or an assignment may share a function's name without calling it.
_REFERENCE = re.compile(r'"[^"]*+"|(?:self|cls)\.(\w++)|\.\w++|\w++ ?=(?!=)|(\w++)')
# What these provide cannot be told from their names.
_ALWAYS = re.compile(r"#(?! ?define)|(?:typedef|enum|using|use) |from __future__ |from \S+ import \*")


def with_omitted(file: MarkedFile, text: str, others: str) -> str:
    """The file's new text with the old statements that it still needs. `others` is the text of the other files."""
    layout = Layout.of(text)
    if not (file.name.endswith(".py") or is_c_like(file.name)) or len(layout.blocks) != len(file.blocks):
        return text
    lines = [read_lines(block, file.name) for block in layout.blocks]
    old, new = ([list(statements_of(block)) for block in blocks] for blocks in (file.blocks, lines))
    # In the body of a function, a statement that is left out is deleted.
    open_blocks = [n for n in range(len(old)) if not file.headers(n) or file.members(n)]
    missing = [each for n in open_blocks for each in _missing(old[n], new[n])]
    was, now = ([each for block in blocks for each in block] for blocks in (old, new))
    words = _words(now)
    if not missing or not any(each.names & words for each in was if each.kind != "import"):
        return text  # Code that neither defines nor uses an old name is a new program.
    kept = _needed(missing, was, now, words | _outside_words(file) | set(_WORD.findall(others)))
    blocks = [_merged(file, n, old[n], lines[n], kept) for n in range(len(old))]
    return layout.filled(blocks)


def _missing(old: Sequence[Statement], new: Sequence[Statement]) -> list[Statement]:
    """The old statements of which there is no new version."""
    keys, names = {each.key for each in new}, {name for each in new for name in each.names}
    heads = {each.head for each in new if each.kind == "other"}
    # A prototype holds for as long as its function's first line is the same.
    same = {each.lines[0].key for each in old} & {each.lines[0].key for each in new}
    declared = {name for each in new if each.lines[0].key in same for name in each.names}
    return [
        each
        for each in old
        if (
            each.key not in keys
            and (not each.names <= names if each.names else each.kind == "import" or each.head not in heads)
        )
        or (each.key not in keys and _is_prototype(each) and each.names <= declared)
    ]


def _is_prototype(statement: Statement) -> bool:
    return statement.kind == "function" and statement.key.endswith(");")


def _needed(missing: list[Statement], old: list[Statement], new: list[Statement], words: set[str]) -> set[int]:
    """The ids of the missing statements that the words lead to, or that only the evaluator can have used."""
    runs = any(each.kind == "other" and not _ALWAYS.match(each.code) for each in new)
    callers = [each for each in old if runs or each.kind != "other"]
    used = {name for each in callers for name in set(map("".join, _REFERENCE.findall(each.code))) - each.names}
    values = {name for each in old if each.kind == "value" for name in each.names}
    defined = {name for each in new for name in each.names}
    kept: set[int] = set()
    kept_names: set[str] = set()

    def stays(each: Statement) -> bool:
        if _ALWAYS.match(each.code):
            return True
        if each.kind == "other":
            # A statement that fills a table goes or stays with that table.
            touched = _words([each]) & values
            return bool(touched & kept_names) if runs or (touched and "__main__" not in each.head) else True
        names = each.names if _is_prototype(each) else each.names - defined
        public = {name for name in names if not name.startswith("_") or name.endswith("__")}
        is_entry = each.kind != "import" and not each.code.startswith(("static ", "#")) and public - used
        return bool(names & words or is_entry)

    while found := [each for each in missing if id(each) not in kept and stays(each)]:
        kept.update(map(id, found))
        kept_names.update(*(each.names for each in found))
        words |= _words(found)
    return kept


def _merged(file: MarkedFile, block: int, old: Sequence[Statement], lines: Sequence[Line], kept: set[int]) -> str:
    """The new lines with each kept statement after the one that it used to follow, but before any that needs it."""
    new, source = list(statements_of(lines)), file.blocks[block]
    stops = {name: each.stop for each in new for name in each.names or [each.key]}
    place = top = imports_end(lines)
    start, places = 0, list[tuple[int, Statement, str]]()
    for each in old:
        if id(each) in kept:
            first = each.kind == "import" and (place == top or "__future__" in each.head)
            places.append((0 if first else place, each, text_of(source[start : each.stop])))
        else:
            place = max([place, *(stops.get(name, 0) for name in each.names or [each.key])])
        start = each.stop
    # A Python function looks its names up only when it is called.
    lazy = {each.start for each in new if each.code.startswith("def ") and "=" not in each.lines[0].code}
    eager = [each for each in new if each.start not in lazy]
    first_use = {word: each.start for each in reversed(eager) for word in _words([each])} if places else {}
    texts = [with_final_newline(line.text) for line in lines] + [""]
    for place, each, text in reversed(places):
        at = min([place, *(first_use.get(name, place) for name in each.names)])
        first_use.update({word: min(at, first_use.get(word, at)) for word in _words([each])})
        gap = "\n" * (at < len(lines) and not texts[at].startswith("\n") and texts[at] == lines[at].text)
        texts[at] = with_final_newline(text) + gap + texts[at]
    return "".join(texts)


def _words(statements: Iterable[Statement]) -> set[str]:
    return set(_WORD.findall("\n".join(each.code for each in statements if each.kind != "import")))


@lru_cache(8)
def _outside_words(file: MarkedFile) -> frozenset[str]:
    return frozenset(_WORD.findall("\n".join(line.code for part in file.frame for line in part)))
