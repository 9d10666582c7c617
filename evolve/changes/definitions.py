"""A program as a tree of named definitions, which two versions of it can be compared by."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from textwrap import dedent

from skerry.evolve.changes.statements import WORD
from skerry.evolve.code.statements import Line, Statement, read_lines, statements_of, text_of
from skerry.evolve.code.syntax import fingerprint


@dataclass(frozen=True)
class Definition:
    """A function, an import or another statement. A class has `members`, which stand between `head` and `tail`."""

    head: str
    filename: str
    name: str
    members: "Definitions | None" = None
    tail: str = ""
    is_import: bool = False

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


Key = tuple[str, int]  # The number tells overloads and other namesakes apart.
Definitions = dict[Key, Definition]


@lru_cache(256)  # Relatives share most of their blocks.
def definitions_in(text: str, filename: str) -> Definitions:
    """The definitions of a text, in order. The result is shared, and must not be changed."""
    return _definitions(read_lines(text, filename), filename)


def leaves(definitions: Definitions) -> Iterator[Definition]:
    """The definitions, with the members of each class in its place."""
    for definition in definitions.values():
        yield from leaves(definition.members) if definition.members else [definition]


def _definitions(lines: Sequence[Line], filename: str) -> Definitions:
    found: Definitions = {}
    seen, stop = Counter[str](), 0
    for statement in statements_of(lines):
        label, stop = _label(statement), statement.stop
        found[label, seen[label]] = _definition(statement, filename)
        seen[label] += 1
    if rest := text_of(lines[stop:]):
        found["", 0] = Definition(rest, filename, "")
    return found


def _definition(statement: Statement, filename: str) -> Definition:
    """A statement with the comments and blank lines above it."""
    lead, lines, body = text_of(statement.lead), statement.lines, statement.form.body
    name = next(iter(statement.names)).rpartition(".")[2] if len(statement.names) == 1 else ""
    if statement.header.key == "import(":  # Go lists a file's imports in one statement.
        keyed = (((line.key, 0 if line.key else number), line) for number, line in enumerate(lines[1:-1]))
        imports = {key: Definition(line.text, filename, "") for key, line in keyed}
        return Definition(lead + lines[0].text, filename, "", imports, lines[-1].text, is_import=True)
    if not statement.members:
        return Definition(lead + text_of(lines), filename, name, is_import=statement.kind == "import")
    members = _definitions(statement.body, filename)
    return Definition(lead + text_of(lines[: body.start]), filename, name, members, text_of(lines[body.stop :]))


def _label(statement: Statement) -> str:
    """What identifies a statement through its edits. Overloads go by their order, since an edit may change a type."""
    if statement.kind == "import" or not statement.names:
        return statement.header.key
    return f"{' '.join(sorted(statement.names))} {statement.form.role}"
