"""An outline of long frozen text: the lines that matter most to the evolve blocks, with `...` for the rest.

Tree-sitter finds the definitions where it has a grammar. Python and other text are read by their indentation.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from skerry.evolve.code.blocks import Layout, indent_of, lines_of, split_files
from skerry.evolve.code.declarations import declarations_in, lines_of_node
from skerry.evolve.code.markers import marker_of, markers_of
from skerry.evolve.code.trees import grammar_of, parse_tree

_NEARBY_LINES = 4
_GAP_CHARACTERS = 8
_WORD = re.compile(r"[^\W\d]\w*")
_IMPORT = re.compile(r"(?:import|from|use|using|package|#include)\b")
_DEFINITION = re.compile(r"[ \t]*(?:\w+ )*?(?:def|func|function|(class|struct)) +(?P<name>\w+)|(?P<constant>\w+) *[:=]")
_ATTRIBUTE = re.compile(r"(?:\.|->)([^\W\d]\w*)")
_ASSIGNED = re.compile(r"\.(\w+)(?:: [^=\n]+)? = ")
_LONG_STRING = re.compile(r'^[ \t]*r?""".*?"""', re.DOTALL | re.MULTILINE)
_DOCSTRING = re.compile(r'[ \t]*"""')


class _Definition(NamedTuple):
    name: str
    header: range
    whole: range
    is_type: bool


def outlined(layout: Layout, budget: int, filename: str = "") -> Layout:
    """The layout with a frame of at most about `budget` characters. Markers and file headers always stay."""
    if sum(map(len, layout.frame)) <= budget:
        return layout
    lines: list[str] = []
    frame: list[range] = []
    for frozen, block in zip(layout.frame, (*layout.blocks, ""), strict=True):
        start = len(lines)
        lines += lines_of(frozen)
        frame.append(range(start, len(lines)))
        lines += lines_of(block)
    blocks = [range(before.stop, after.start) for before, after in pairwise(frame)]

    kept = {
        number for number, marker in enumerate(markers_of(lines)) if marker or lines[number].startswith("### FILE: ")
    }
    kept.update(*blocks)
    for wanted in _by_importance(_without_prose(lines), blocks, budget, filename):
        cost = sum(len(lines[number]) for number in wanted if number not in kept)
        if cost and cost + _GAP_CHARACTERS <= budget:
            kept.update(wanted)
            budget -= cost + _GAP_CHARACTERS
    return Layout(tuple(_with_gaps(lines, part, kept) for part in frame), layout.blocks)


def definitions_used(text: str, code: str, budget: int, filename: str = "") -> str:
    """The definitions in a file's text whose names the code mentions. Only the first lines of a long one are given."""
    lines, mentioned = lines_of(text), set(_WORD.findall("".join(_without_prose([code]))))
    kept: set[int] = set()
    for one in _definitions(_without_prose(lines), filename):
        if one.name in mentioned and not indent_of(lines[one.header.start]):
            wanted = one.whole if len(_text(lines, one.whole)) <= budget // 3 else one.header
            if (budget := budget - len(_text(lines, wanted))) > 0:
                kept.update(wanted)
    return _with_gaps(lines, range(len(lines)), kept) if kept else ""


def _without_prose(lines: Sequence[str]) -> list[str]:
    """The lines with the words of their docstrings blanked, since a sentence can look like a definition."""
    return lines_of(_LONG_STRING.sub(lambda match: re.sub(r"\w", "-", match[0]), "".join(lines)))


def _by_importance(
    lines: Sequence[str], blocks: Sequence[range], budget: int, filename: str
) -> Iterator[Sequence[int]]:
    """Runs of line numbers, each of which is shown whole or not at all."""
    definitions = sorted(_definitions(lines, filename), key=lambda one: _distance(one.header.start, blocks))
    around = [one for one in definitions if any(block.start - 1 in one.whole for block in blocks)]
    own = {one.name for one in definitions if any(one.header.start in block for block in blocks)}
    own.update(one.name for one in around[:1])
    mentioned = set().union(*(_words(lines, block) for block in blocks))
    used = [one for one in definitions if one.name in mentioned]
    callers = [one for one in definitions if one.name not in own and own & _words(lines, one.whole)]
    # Code seldom names the types of its arguments, so those are known by the attributes that it reads.
    attributes = set(_ATTRIBUTE.findall("".join(lines[number] for block in blocks for number in block)))
    used += [one for one in definitions if one.is_type and attributes & _words(lines, one.whole)]
    setters = [one for one in definitions if attributes & set(_ASSIGNED.findall(_text(lines, one.whole)))]
    used += sorted(setters, key=lambda one: one.name != "__init__")
    in_caller = set().union(*(_words(lines, one.whole) for one in callers[:1]))
    used_by_caller = [one for one in definitions if one.name in in_caller]

    yield from (one.header for one in around)
    yield from (_statement(lines, number) for number, line in enumerate(lines) if _IMPORT.match(line))
    yield from (one.header for one in used)
    for one in (*around, *callers[:1], *used, *callers, *used_by_caller):
        if sum(len(lines[number]) for number in one.whole) <= budget // 3:
            yield one.whole
    if around:
        for block in blocks:
            yield range(max(0, block.start - 1 - _NEARBY_LINES), min(len(lines), block.stop + 1 + _NEARBY_LINES))
    yield from (one.header for one in sorted(definitions, key=lambda one: len(indent_of(lines[one.header.start]))))
    for block in blocks:  # text without definitions is shown from the block outwards
        for step in range(1, 0 if definitions else len(lines)):
            yield [number for number in (block.start - step, block.stop + step) if 0 <= number < len(lines)]


def _definitions(lines: Sequence[str], filename: str) -> Iterator[_Definition]:
    files, start = split_files("".join(lines), filename), 0
    for name, text in files.items():
        start += lines[start].startswith("### FILE: ") if text else len(files) > 1
        numbers, grammar = range(start, start + len(lines_of(text))), grammar_of(name)
        yield from _parsed_definitions(text, grammar, start) if grammar else _indented_definitions(lines, numbers)
        start = numbers.stop


def _parsed_definitions(text: str, grammar: str, offset: int) -> Iterator[_Definition]:
    for path, kind, node, _ in declarations_in(parse_tree(text, grammar)):
        whole, body = lines_of_node(node), node.child_by_field_name("body") or node
        first, stop = offset + whole.start, offset + body.start_point.row + 1
        yield _Definition(path[-1], range(first, stop), range(first, offset + whole.stop), kind == "class")


def _indented_definitions(lines: Sequence[str], numbers: range) -> Iterator[_Definition]:
    for number in numbers:
        if (match := _DEFINITION.match(lines[number][:200])) and not _IMPORT.match(lines[number]):
            whole = _statement(lines, number)
            stop = next((after for after in whole if _is_balanced("".join(lines[number : after + 1]))), number) + 1
            documented = stop < whole.stop and _DOCSTRING.match(lines[stop]) and lines[stop].count('"""') == 2
            first = number - (number > 0 and lines[number - 1].lstrip().startswith("@"))
            yield _Definition(
                match["name"] or match["constant"], range(first, stop + bool(documented)), whole, bool(match[1])
            )


def _statement(lines: Sequence[str], start: int) -> range:
    """A line, with the deeper lines and the brackets that follow it."""
    depth, stop = len(indent_of(lines[start])), start + 1
    for number in range(start + 1, len(lines)):
        if not (text := lines[number].strip()) or marker_of(text):
            continue
        indent = len(indent_of(lines[number]))
        if indent < depth or (indent == depth and text[0] not in "{}])"):
            break
        stop = number + 1
    return range(start, stop)


def _with_gaps(lines: Sequence[str], part: range, kept: set[int]) -> str:
    shown: list[str] = []
    for keep, numbers in groupby(part, kept.__contains__):
        texts = [lines[number] for number in numbers]
        first = next((text for text in texts if text.strip()), None)
        shown += texts if keep or first is None else [f"{indent_of(first)}...\n"]
    return "".join(shown)


def _is_balanced(text: str) -> bool:
    return text.count("(") <= text.count(")")


def _words(lines: Sequence[str], numbers: range) -> set[str]:
    return set(_WORD.findall(_text(lines, numbers)))


def _text(lines: Sequence[str], numbers: range) -> str:
    return "".join(lines[numbers.start : numbers.stop])


def _distance(number: int, blocks: Sequence[range]) -> int:
    return min(abs(number - end) for block in blocks for end in (block.start, block.stop))
