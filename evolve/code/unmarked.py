"""Finding a block that is a part of a function or a text, in a rewrite that has left out the markers."""

from collections.abc import Sequence
from typing import NamedTuple

from skerry.evolve.code.frozen import FrozenCode, MarkedFile, frozen_change
from skerry.evolve.code.statements import (
    Line,
    definition_of,
    docstring_end,
    read_lines,
    statement_at,
    statements_of,
    trimmed,
)
from skerry.evolve.code.syntax import has_parser
from skerry.evolve.code.trees import grammar_of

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
    if not has_parser(file.name):
        return _between_copies(file, lines)
    own = {line.key for line in file.blocks[0]}
    # A reply may leave out a class's other methods, so a method around the block is looked for first.
    for header in sorted(headers, key=lambda number: definition_of(file.lines[number]).is_class):
        original = file.lines[header]
        form = definition_of(original)
        for number, line in enumerate(lines if original.key not in own else []):
            if line.key == original.key or (form.kind == "function" and definition_of(line)[:2] == form[:2]):
                return _inside_statement(file, frozen, header, lines, number)
    # Imports and constants at the left edge, above an indented block, were meant for the top of the file.
    start = next((each.start for each in statements_of(lines) if each.lines[0].level > (0, 0)), 0)
    start = start if file.margin(0) and any(line.code for line in lines[:start]) else 0
    return _between_copies(file, lines[start:])._replace(before=lines[:start])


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
    return Parts(lines[: first + 1] + imports, trimmed(lines[start:stop]), lines[stop:])


def _between_copies(file: MarkedFile, lines: list[Line]) -> Parts:
    """The lines between whole copies of the frozen text, either of which may be absent."""
    (before, after), (old,) = file.frame, file.blocks
    start = _copy_length(lines, before)
    code = "".join(line.code for line in lines[start:])
    # Frozen text that is a lone brace must not take the brace that closes the block's own last loop.
    ambiguous = not _distinctive(after) and grammar_of(file.name) and code.count("}") <= code.count("{")
    stop = len(lines) - (0 if ambiguous else _copy_length(lines[start:][::-1], after[::-1]))
    block = lines[start:stop]
    frozen = _distinctive(before + after) - _distinctive(old)
    if frozen and 2 * len(repeated := frozen & _distinctive(block)) >= len(frozen):
        changed = [line for line in before + after if line.key in frozen - repeated]
        raise frozen_change((changed or [line for line in block if line.key in repeated])[0])
    return Parts([], block if len(block) == len(lines) else trimmed(block), [])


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
