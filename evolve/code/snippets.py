"""Putting one rewrite together from the pieces of code that a reply gives for a file."""

import re
from collections.abc import Hashable, Sequence

from skerry.evolve.code.blocks import with_final_newline
from skerry.evolve.code.frozen import read_file
from skerry.evolve.code.markers import markers_of
from skerry.evolve.code.statements import (
    Line,
    Statement,
    defined_by,
    definition_of,
    indented,
    nested,
    read_lines,
    read_statements,
    statements_of,
)
from skerry.evolve.code.syntax import is_prose
from skerry.evolve.errors import NoEdit

_WORD = re.compile(r"\w+")
_CALL = re.compile(r"\b(\w++) ?\(")
_OLD = re.compile(
    r"(?:^|[.,;(] ?)\W*+(?:(?:and|here is|here's|this is|this was|the|your|my) )*+"
    r"(?:original|old|previous(?:ly)?|before)\b(?![^.]*\b(?:new|now|so|but)\b)[^.]*+\W*+$",
    re.IGNORECASE,
)


class Target:
    """What the blocks of one of the parent's files define."""

    def __init__(self, text: str, name: str) -> None:
        file, _ = read_file(text, name)
        self.text, self.name, self.block_count = text, name, len(file.blocks)
        marked = range(len(file.blocks) if any(file.frame) else 0)
        headers = [definition_of(file.lines[number]) for block in marked for number in file.headers(block)]
        own = (
            [] if is_prose(name) else [each for block in file.blocks for _, each in nested(list(statements_of(block)))]
        )
        self.enclosing = {name for form in headers for name in form.names}
        self.functions = {name for each in own if each.kind == "function" for name in each.names} | self.enclosing
        self.names = defined_by(own) | self.enclosing
        self.all_names = defined_by(file.statements)
        self.leaves = leaves_of(file.statements)
        self.key, self.blocks_key = _key(file.lines), "".join(map(_key, file.blocks))


class Snippet:
    """A piece of code from a reply, and how it relates to the file that it may belong to."""

    def __init__(self, target: Target, code: str, caption: str = "", *, named: bool = False) -> None:
        lines = read_lines(code, target.name)
        markers = markers_of([line.text for line in lines])
        statements = [] if is_prose(target.name) else read_statements(code, target.name)
        key = _key([line for line, marker in zip(lines, markers, strict=True) if line.code or not marker])
        self.code, self.named, self._lines = code, named, lines
        self._statements, self.markers = statements, sum(map(bool, markers))
        self.names = defined_by(statements)
        self.is_titled = False
        self.functions = {name for each in statements if each.kind == "function" for name in each.names}
        self.leaves = leaves_of(statements)
        self.classes = {name for each in statements if each.body for name in each.names}
        self.shared_names = len(self.names & (target.names | target.all_names))
        self.returns = any(each.lines[0].code.startswith("return ") for each in statements)
        self.only_imports = bool(statements) and all(each.kind == "import" for each in statements)
        self.only_functions = bool(statements) and all(each.kind in ("import", "function") for each in statements)
        self.has_function = any(each.kind == "function" and each.names & target.functions for each in statements)
        calls = {
            name
            for each in statements
            if each.kind != "function"
            for line in each.lines
            for name in _CALL.findall(line.code)
        }
        self.is_usage = bool(calls & target.functions) and not (self.has_function or self.returns or any(markers))
        self.defines = any(markers) or (bool(self.names & target.names) and not self.is_usage)
        self.is_whole_copy = key in (target.key, target.blocks_key)
        self.called_old = _OLD.search(caption[-200:]) is not None
        self.is_old = self.called_old or self.is_whole_copy or (bool(statements) and key in target.key)

    @property
    def words(self) -> set[str]:
        """The names that it may use."""
        return set(_WORD.findall("\n".join(line.code for line in self._lines)))

    @property
    def dedented(self) -> str:
        """The code at the left edge."""
        return with_final_newline(indented(self._lines, ""))

    def definitions_except(self, names: set[str]) -> str:
        """The snippet's imports, and its definitions of other names than these."""
        kept = [each for each in self._statements if each.kind == "import" or each.names - names]
        return "".join(with_final_newline(indented(each.lines, "")) for each in kept)


def combined(target: Target, snippets: Sequence[Snippet]) -> str:
    """The last new version of the program, with what it needs from the other snippets and those that complete it."""
    if len(snippets) == 1:
        return snippets[0].code
    single_blocks = [each for each in snippets if each.markers == 2 and not each.called_old]
    if len(single_blocks) == target.block_count > 1:
        return "".join(each.code for each in single_blocks)
    primary = max(reversed(snippets), key=_rank)
    texts = {primary: primary.dedented}
    names, words = primary.names | (target.all_names - target.names), set(primary.words)

    def belongs(snippet: Snippet) -> bool:
        if snippet in texts or snippet.is_usage:
            return False
        given = {leaf for each in texts for leaf in each.leaves}
        completes = snippet.defines and snippet.names and given.isdisjoint(snippet.leaves)
        is_needed = snippet.only_imports or (snippet.names - names) & words
        return bool(is_needed or (completes and not snippet.called_old and not snippet.is_whole_copy))

    while extra := next(filter(belongs, reversed(snippets)), None):
        texts[extra] = (
            extra.definitions_except(names)
            if any(extra.leaves.keys() & each.leaves for each in texts)
            or extra.names & names - target.names - extra.classes
            else extra.dedented
        )
        names |= extra.names
        words |= extra.words
    given = {leaf for each in texts for leaf in each.leaves}
    for each in snippets:
        lost = [leaf for leaf, key in each.leaves.items() if leaf not in given and target.leaves.get(leaf, key) != key]
        if lost and each.defines and not each.is_old:
            raise NoEdit("several fences rewrite the same code; give the whole change in one")
    if len(texts) == 1:
        return primary.code
    # New definitions go first, since C and statements at the top level of Python need them before their use.
    ordered = sorted(filter(texts.__contains__, snippets), key=lambda each: each.defines or each is primary)
    return "\n".join(texts[each] for each in ordered)


def _rank(snippet: Snippet) -> tuple[bool, ...]:
    """How likely a snippet is to be the new program, with the strongest evidence first."""
    is_new = not snippet.is_old
    return (
        snippet.defines or not (snippet.is_usage or snippet.only_functions),
        snippet.defines and is_new,
        snippet.returns and is_new,
        snippet.has_function,
        is_new,
        not snippet.is_whole_copy,
        not snippet.called_old,
    )


def leaves_of(statements: Sequence[Statement]) -> dict[Hashable, str]:
    """The code of each definition that has no members, by all that identifies it."""
    leaves = [
        (path, each) for path, each in nested(statements) if each.names and each.kind != "import" and not each.body
    ]
    return {(path, each.names, each.form.role, each.form.signature): each.key for path, each in leaves}


def _key(lines: Sequence[Line]) -> str:
    return "".join(line.key for line in lines)
