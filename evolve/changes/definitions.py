"""A program as a tree of named definitions, which two versions of it can be compared by."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from textwrap import dedent

from skerry.evolve.changes.statements import IMPORT, WORD, Lines, filled, first_code, is_container, statements
from skerry.evolve.code.blocks import indent_of, lines_of
from skerry.evolve.code.syntax import fingerprint

_RECEIVER = re.compile(r"\s*func \([^)]*?(\w+)\)")
_NOT_A_NAME = re.compile(r"^\s*func \([^)]*\)|pub\(\w+\)|<[^(=]*>|\[[^\]]*\]|#define\s")
_NAMED = re.compile(r"(?:[\w*&.]+(?:::|[\s*&]+))*?([\w.]+)\s*(?:[(={;]|:(?!:))")
_NAMELESS_IMPORT = re.compile(r"""[,(*"']|^\s*#|__future__""")  # Its last word is not the one name that it brings.
_CLOSER = re.compile(r"\s*[)}]")


@dataclass(frozen=True)
class Definition:
    """A function, an import or another statement. A class has `members`, which stand between `head` and `tail`."""

    head: str
    filename: str
    name: str
    members: "Definitions | None" = None
    tail: str = ""

    @cached_property
    def text(self) -> str:
        return self.head + "".join(member.text for member in (self.members or {}).values()) + self.tail

    @cached_property
    def essence(self) -> str:
        """What is left of it without comments and layout."""
        try:
            return fingerprint(dedent(self.text), self.filename)
        except SyntaxError:
            return "".join(self.text.split())

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.text))

    @cached_property
    def is_import(self) -> bool:
        return bool(IMPORT.match((lines := lines_of(self.head))[first_code(lines)]))


Key = tuple[str, int]  # The number tells overloads and other namesakes apart.
Definitions = dict[Key, Definition]


@lru_cache(256)  # Relatives share most of their blocks.
def definitions_in(text: str, filename: str) -> Definitions:
    """The definitions of a text, in order. The result is shared, and must not be changed."""
    found: Definitions = {}
    seen = Counter[str]()
    for statement in statements(lines_of(text)):
        label, name = _label_and_name(statement)
        found[label, seen[label]] = _definition(statement, filename, name)
        seen[label] += 1
    return found


def leaves(definitions: Definitions) -> Iterator[Definition]:
    """The definitions, with the members of each class in its place."""
    for definition in definitions.values():
        yield from leaves(definition.members) if definition.members else [definition]


def _definition(statement: Lines, filename: str, name: str) -> Definition:
    start, stop = first_code(statement) + 1, len(statement)
    if is_container(statement) and start < stop:
        start += statement[start].strip() == "{"
        is_closed = indent_of(statement[-1]) == indent_of(statement[start - 1]) and _CLOSER.match(statement[-1])
        stop -= bool(is_closed)
        if filled(body := statement[start:stop]):
            members = definitions_in("".join(body), filename)
            return Definition("".join(statement[:start]), filename, name, members, "".join(statement[stop:]))
    return Definition("".join(statement), filename, name)


def _label_and_name(statement: Lines) -> tuple[str, str]:
    """What identifies a statement through its edits, and the name by which other code uses it."""
    line = statement[first_code(statement)]
    if IMPORT.match(line):
        words = WORD.findall(line.partition("  #")[0])
        return "".join(line.split()), words[-1] if not _NAMELESS_IMPORT.search(line) else ""
    if not (named := _NAMED.match(_NOT_A_NAME.sub(" ", line).strip())):
        return "".join(line.split()), ""
    if is_container(statement):
        return " ".join(WORD.findall(line.partition("(")[0])), named[1]
    receiver, is_prototype = _RECEIVER.match(line), line.rstrip().endswith(");") and "=" not in line
    return f"{receiver[1] if receiver else ''} {named[1]}{';' * is_prototype}", named[1]
