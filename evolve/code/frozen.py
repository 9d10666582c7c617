"""A parent's frozen text, and what an edit has done to its copy of that text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, zip_longest

from skerry.evolve.code.blocks import Layout, indent_of, lines_of
from skerry.evolve.code.markers import marker_of
from skerry.evolve.code.statements import (
    Line,
    Statement,
    definition_of,
    import_origins,
    margin_of,
    read_lines,
    statement_at,
    statements_of,
)
from skerry.evolve.code.syntax import has_parser, is_prose
from skerry.evolve.errors import NoEdit

MAX_QUOTED_CHARACTERS = 80


def quoted(line: str) -> str:
    """A line as a message shows it, cut short if it is long."""
    line = line.strip()
    return f"`{line[:MAX_QUOTED_CHARACTERS]}{'...' if len(line) > MAX_QUOTED_CHARACTERS else ''}`"


def frozen_change(line: Line) -> NoEdit:
    """The error for an edit that changes frozen code at this line."""
    return NoEdit(f"the edit changes text outside the evolve block, at {quoted(line.text)}")


class MarkedFile:
    """One file, read into the lines of its frozen parts and of its blocks."""

    def __init__(self, text: str, name: str) -> None:
        self.name, self.layout = name, Layout.of(text)
        self.lines = [line._replace(code="") if marker_of(line.text) else line for line in read_lines(text, name)]
        pairs = zip_longest(self.layout.frame, self.layout.blocks, fillvalue="")
        ends = [0, *accumulate(len(lines_of(part)) for pair in pairs for part in pair)]
        self.spans = [range(start, stop) for start, stop in zip(ends[1:-2:2], ends[2::2], strict=False)]
        self.frame = [self.lines[start:stop] for start, stop in zip(ends[::2], ends[1::2], strict=False)]
        self.blocks = [self.lines[span.start : span.stop] for span in self.spans]

    def margin(self, block: int) -> str:
        """The indentation of a block's code, or that of its closing marker if it has no code."""
        lines = self.blocks[block]
        closing = next((line.text for line in self.frame[block + 1]), "")  # A file without markers has none.
        return margin_of(lines) if any(line.code for line in lines) else indent_of(closing)

    def headers(self, block: int) -> list[int]:
        """The numbers of the lines that open the statements around a block, from the outermost in."""
        start = self.spans[block].start
        if not any(self.frame):
            return []
        level, numbers = self._level(self.lines[start]._replace(text=self.margin(block))), list[int]()
        for number in reversed(range(start)):
            if level == (0, 0):
                break
            line = self.lines[number]
            if line.code and self._level(line) < level and not line.code.startswith(("{", "}")):
                level = self._level(line)
                numbers.insert(0, number)
        return numbers

    def _level(self, line: Line) -> tuple[int, int]:
        return (line.depth, 0) if line.form else line.level

    def members(self, block: int) -> Sequence[Line]:
        """The body of the Python class that the block is directly in. It is empty if there is none."""
        headers = self.headers(block) if self.name.endswith(".py") else []
        if not headers or not definition_of(self.lines[headers[-1]]).is_class:
            return []
        return self.lines[
            headers[-1] + 1 : max(statement_at(self.lines, headers[-1]).stop, self.spans[block].start + 1)
        ]

    def holds_definitions(self, block: int) -> bool:
        """Whether the block is whole statements of the file or of a class, unlike a part of a function or a table."""
        span, around = self.spans[block], [statement_at(self.lines, number) for number in self.headers(block)]
        last = max((number for number in span if self.lines[number].code), default=0)
        return has_parser(self.name) and all(each.form.is_class and last < each.stop for each in around)

    @cached_property
    def statements(self) -> list[Statement]:
        """The outermost statements of the whole file."""
        return list(statements_of(self.lines))


class FrozenCode:
    """What the frozen parts of a file hold and define."""

    def __init__(self, file: MarkedFile) -> None:
        self.lines = file.lines
        editable = {number for span in file.spans for number in span}
        self.statements = [each for each in file.statements if each.start not in editable]
        self.keys = {each.key for each in self.statements if editable.isdisjoint(range(each.start, each.stop))}
        self.names = {name for each in self.statements for name in each.names}
        imports = [
            import_origins(each.lines) for each in self.statements if each.kind == "import" and not each.lines[0].form
        ]
        self.origins = {name: origin for origins in imports for name, origin in origins.items()}
        self._line_keys = {line.key for part in file.frame for line in part} | {"", "..."}
        self._margins = {file.margin(block) for block in range(len(file.blocks))}
        self._prose = is_prose(file.name)

    def redefined_by(self, statement: Statement) -> set[str]:
        """The frozen names to which the statement gives a new meaning."""
        names = self.names.intersection(statement.names)
        if names and statement.kind == "import":
            if statement.lines[0].form:
                return set()
            origins = import_origins(statement.lines)
            return {name for name in names if origins[name] != self.origins.get(name)}
        return names

    def first_change(self, lines: Sequence[Line]) -> Line:
        """The first of the lines that the frozen text lacks, or else the very first."""
        return next((line for line in lines if line.key not in self._line_keys), lines[0])

    def additions_in(self, copy: Sequence[Line]) -> list[Statement]:
        """The new imports and definitions in a copy of frozen lines. Raises NoEdit for any other new code.

        The copy may leave lines out, and may reword comments and docstrings.
        """
        additions: list[Statement] = []
        stop = examined = 0
        for number, line in enumerate(copy):
            known = line.key in self._line_keys
            if number < stop or not line.code or (known and (number < examined or line.level > (0, 0))):
                continue
            statement = statement_at(copy, number)
            examined = max(examined, statement.stop)
            if statement.key in self.keys:
                stop = statement.stop
            elif self._is_addition(statement):
                additions.append(statement)
                stop = statement.stop
            elif not known:
                raise frozen_change(line)
        return additions

    def _is_addition(self, statement: Statement) -> bool:
        first = statement.lines[0]
        if self._prose or statement.kind == "other" or self.redefined_by(statement):
            return False
        if statement.kind == "import" or first.level == (0, 0):
            return True
        # A method beside the block is an addition, but a variable in a frozen function changes that function.
        return statement.kind == "function" and indent_of(first.text) in self._margins

    def require_whole(self, copy: Sequence[Line], original: Sequence[Line], additions: Sequence[Statement]) -> None:
        """Raises NoEdit unless the copy has every line of the original. An import may have gained names."""
        imported = {name for each in additions for name in each.names}
        extended = [each for each in statements_of(original) if each.names and each.names <= imported]
        for old, new in zip_longest(_code_outside(original, extended), _code_outside(copy, additions)):
            if not old or not new or old.key != new.key:
                raise frozen_change(old or new)


@lru_cache(8)
def read_file(text: str, name: str) -> tuple[MarkedFile, FrozenCode]:
    """One of a parent's files and its frozen code. They are kept, since a parent has many children."""
    file = MarkedFile(text, name)
    return file, FrozenCode(file)


def _code_outside(lines: Sequence[Line], statements: Sequence[Statement]) -> list[Line]:
    inside = {number for each in statements for number in range(each.start, each.stop)}
    return [line for number, line in enumerate(lines) if line.code and number not in inside]
