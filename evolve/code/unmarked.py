"""Finding the evolve block in a rewrite that has left out the markers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from skerry.evolve.code.additions import is_misplaced_future
from skerry.evolve.code.frozen import FrozenCode, MarkedFile, frozen_change
from skerry.evolve.code.statements import (
    Line,
    body_of,
    definition_of,
    docstring_end,
    margin_of,
    read_lines,
    statement_at,
    statements_of,
)
from skerry.evolve.code.syntax import is_c_like

_ELISION = re.compile(r"\s*+(?:\.\.\.\s*+(?:#|$)|#\s*+(?:\.\.\.|…))")
_IMPORTS = ("import ", "from ")


class Parts(NamedTuple):
    """A rewrite, cut where its markers would be."""

    before: Sequence[Line]
    block: Sequence[Line]
    after: Sequence[Line]


def find_block(file: MarkedFile, frozen: FrozenCode, code: str) -> Parts:
    """The parts of a rewrite of a file with one block. Raises NoEdit if it shows changed frozen code."""
    lines = read_lines(code, file.name)
    headers = file.headers(0)
    if not (file.name.endswith(".py") or is_c_like(file.name)):
        return _between_copies(file, lines)
    if not headers:
        return Parts([], _without_frozen_statements(file, frozen, lines), [])
    own = {line.key for line in file.blocks[0]}
    # A reply may leave out a class's other methods, so a method around the block is looked for first.
    for header in sorted(headers, key=lambda number: file.lines[number].code.startswith("class ")):
        original = file.lines[header]
        kind, names = definition_of(original)
        for number, line in enumerate(lines if original.key not in own else []):
            if line.key == original.key or (kind == "function" and definition_of(line) == (kind, names)):
                if header == headers[-1] and _ends_in_class(file):
                    body = body_of(lines, number)
                    return Parts(lines[: body.start], _members(file, lines[body.start : body.stop]), lines[body.stop :])
                return _inside_statement(file, frozen, header, lines, number)
    # Imports and constants at the left edge, above an indented block, were meant for the top of the file.
    start = next((each.start for each in statements_of(lines) if each.lines[0].level > (0, 0)), 0)
    start = start if file.margin(0) and any(line.code for line in lines[:start]) else 0
    if _ends_in_class(file):
        return Parts(lines[:start], _members(file, lines[start:]), [])
    return _between_copies(file, lines[start:])._replace(before=lines[:start])


def _ends_in_class(file: MarkedFile) -> bool:
    members = file.members(0)
    return bool(members) and not any(line.code for line in file.lines[members.stop : file.spans[0].stop])


def _members(file: MarkedFile, lines: list[Line]) -> list[Line]:
    """The lines of a class's body without its frozen members, and without the dots that stand for them."""
    frozen = FrozenCode(file, file.members(0))
    stubs = [each for each in statements_of(lines) if each.names & frozen.names and each.key.endswith(":...")]
    skipped = {number for each in stubs for number in range(each.start, each.stop)}
    margin = (0, len(margin_of(lines)))
    skipped |= {number for number, line in enumerate(lines) if line.level == margin and _ELISION.match(line.text)}
    kept = _without_frozen_statements(file, frozen, [line for n, line in enumerate(lines) if n not in skipped])
    return _trimmed(kept) if skipped else kept


def _without_frozen_statements(file: MarkedFile, frozen: FrozenCode, lines: list[Line]) -> list[Line]:
    """The lines of a block at the top level, without the frozen statements that they repeat."""
    own = list(statements_of(file.blocks[0]))
    own_keys, own_names = {each.key for each in own}, {name for each in own for name in each.names}
    statements = list(statements_of(lines))
    given = {each.key for each in statements}
    # A statement that begins like a missing frozen one is a changed copy, if other frozen ones are repeated.
    missing = [each for each in frozen.statements if each.key not in given] if given & frozen.keys else []
    heads = {each.head for each in missing if each.kind == "other"} - {each.head for each in own}
    kept, start = list[Line](), docstring_end(lines) if docstring_end(frozen.lines) else 0
    start = 0 if docstring_end(file.blocks[0]) else start
    for statement in statements:
        repeated = statement.key in frozen.keys and statement.key not in own_keys
        if not repeated and not is_misplaced_future(file, 0, statement):
            if frozen.redefined_by(statement) - own_names or statement.head in heads:
                raise frozen_change(frozen.first_change(statement.lines))
            kept += lines[start : statement.stop]
        start = statement.stop
    if not statements or statements[-1].key not in frozen.keys - own_keys:
        kept += lines[start:]
    return lines if len(kept) == len(lines) else _trimmed(kept)


def _inside_statement(file: MarkedFile, frozen: FrozenCode, header: int, lines: list[Line], first: int) -> Parts:
    """The parts of a rewrite whose line `first` repeats the line `header`, which opens a statement around the block."""
    span, old_stop = file.spans[0], statement_at(file.lines, header).stop
    stop = statement_at(lines, first).stop
    if any(line.code for line in file.lines[old_stop : span.stop]):
        # The block goes on after that statement, so it ends where frozen statements begin again.
        repeats = (each.start for each in statements_of(lines) if each.start >= stop and each.key in frozen.keys)
        stop = next(repeats, len(lines))
    start = first + _copy_length(lines[first:stop], file.lines[header : span.start], required=True)
    stop -= _copy_length(lines[start:stop][::-1], file.lines[span.stop : old_stop][::-1], required=True)
    if docstring_end(file.lines[header + 1 : span.start]):
        start += docstring_end(lines[start:stop])
    # The repeated lines between the parts were compared above, in order.
    imports = [line for line in lines[first:start] if line.code.startswith(_IMPORTS)]
    return Parts(lines[: first + 1] + imports, _trimmed(lines[start:stop]), lines[stop:])


def _between_copies(file: MarkedFile, lines: list[Line]) -> Parts:
    """The lines between whole copies of the frozen text, either of which may be absent."""
    (before, after), (old,) = file.frame, file.blocks
    start = _copy_length(lines, before)
    code = "".join(line.code for line in lines[start:])
    # Frozen text that is a lone brace must not take the brace that closes the block's own last loop.
    ambiguous = not _distinctive(after) and is_c_like(file.name) and code.count("}") <= code.count("{")
    stop = len(lines) - (0 if ambiguous else _copy_length(lines[start:][::-1], after[::-1]))
    block = lines[start:stop]
    frozen = _distinctive(before + after) - _distinctive(old)
    if frozen and 2 * len(repeated := frozen & _distinctive(block)) >= len(frozen):
        changed = [line for line in before + after if line.key in frozen - repeated]
        raise frozen_change((changed or [line for line in block if line.key in repeated])[0])
    return Parts([], block if len(block) == len(lines) else _trimmed(block), [])


def _copy_length(lines: Sequence[Line], original: Sequence[Line], *, required: bool = False) -> int:
    """How many lines at the start repeat the original's code. If they do not, it is 0, or NoEdit when required."""
    length = 0
    for wanted in (line for line in original if line.code):
        while length < len(lines) and lines[length].key != wanted.key and _is_extra(lines[length], required):
            length += 1
        if length == len(lines) or lines[length].key != wanted.key:
            if required:
                raise frozen_change(wanted)
            return 0
        length += 1
    return length


def _is_extra(line: Line, imports: bool) -> bool:
    return not line.code or (imports and line.code.startswith(_IMPORTS))


def _distinctive(lines: Sequence[Line]) -> set[str]:
    return {line.key for line in lines if len(line.code) > 8}


def _trimmed(lines: list[Line]) -> list[Line]:
    """The lines without blank ones at either end."""
    filled = [number for number, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []
