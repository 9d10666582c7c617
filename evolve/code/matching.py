"""Finding the one place in a program where an edit applies."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from skerry.evolve.code.blocks import Layout, indent_of, lines_of, with_final_newline
from skerry.evolve.code.frozen import quoted
from skerry.evolve.errors import NoEdit

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|\w+|\S""")
_WORD_PART = re.compile(r"[\w.]")
_MAX_COMPARED_CHARACTERS = 1_000_000


class Edit(NamedTuple):
    """Text to find and its replacement. The other fields, if given, choose among several matches."""

    search: str
    replacement: str
    files: Sequence[str] = ()
    is_named: bool = False  # The reply names the file, so no other may change.
    line: int | None = None
    anchors: Sequence[str] = ()  # The lines that open the statements around the place, from the outermost in.


class _Splice(NamedTuple):
    start: int
    stop: int
    text: str


def apply_edit(source: str, edit: Edit) -> str:
    """The source after the edit. Raises NoEdit with a message that goes on from the edit's name."""
    splice = _locate(with_final_newline(source), edit)
    return source[: splice.start] + splice.text + source[splice.stop :]


def _locate(source: str, edit: Edit) -> _Splice:
    files = [_span_of(source, name) for name in edit.files] or [range(len(source))]
    file = files[0]
    if not edit.search.strip():
        if edit.line is None:
            raise NoEdit("has nothing to search for")
        offset = file.start + sum(map(len, lines_of(source[file.start : file.stop])[: max(edit.line - 1, 0)]))
        return _Splice(offset, offset, edit.replacement)
    blocks = Layout.of(source).spans()
    frozen: list[_Splice] = []
    for matches in (_exact_lines, _respaced_lines, _part_of_a_line):
        found = list(matches(source, edit.search, edit.replacement))
        found = [hit for hit in found if any(hit.start in each for each in files)] or ([] if edit.is_named else found)
        found = _under_anchors(found, source, file, edit.anchors) if edit.anchors else found
        if editable := [hit for hit in found if any(hit.start < b.stop and b.start < hit.stop for b in blocks)]:
            return _only(editable, source, file, edit)
        frozen = frozen or found
    if frozen:
        return _only(frozen, source, file, edit)
    searched = "".join(source[each.start : each.stop] for each in files) if edit.is_named else source
    present, where = set(map(_tokens, lines_of(searched))), " or ".join(edit.files) if edit.is_named else "the program"
    absent = next((line for line in lines_of(edit.search) if line.strip() and _tokens(line) not in present), None)
    if absent:
        raise NoEdit(f"does not match {where}, which has no line {quoted(absent)}")
    first = quoted(lines_of(edit.search.strip())[0])
    raise NoEdit(f"does not match {where}: the lines from {first} on differ in order, indentation or place")


def _span_of(source: str, file: str) -> range:
    header = f"### FILE: {file}\n"
    if (start := source.find(header)) < 0:
        return range(len(source))
    stop = source.find("\n### FILE: ", start)
    return range(start + len(header), len(source) if stop < 0 else stop + 1)


def _under_anchors(hits: list[_Splice], source: str, file: range, anchors: Sequence[str]) -> list[_Splice]:
    """The hits inside the statement that the anchors open, or else below it. An anchor that is not found is ignored."""
    scopes = [file]
    for anchor in anchors:
        words = re.escape(anchor) + (r"\b" if anchor[-1].isalnum() else "")
        opening = re.compile(rf"^([ \t]*+){words}.*+(?:\n(?:\1[ \t{{)].*+|(?=\n)))*+", re.MULTILINE)
        found = [
            range(*match.span()) for scope in scopes for match in opening.finditer(source, scope.start, scope.stop)
        ]
        scopes = found or scopes
    inside = [hit for hit in hits if any(hit.start < scope.stop and scope.start < hit.stop for scope in scopes)]
    return inside or [hit for hit in hits if scopes == [file] or hit.stop > scopes[0].start]


def _only(hits: list[_Splice], source: str, file: range, edit: Edit) -> _Splice:
    if len(hits) == 1:
        return hits[0]
    for hit in hits:
        if edit.line == source.count("\n", file.start, hit.start) + 1:
            return hit
    first = quoted(lines_of(edit.search.strip())[0])
    raise NoEdit(f"matches {len(hits)} places that begin with {first}; include more lines")


def _occurrences(text: str, part: str) -> Iterator[int]:
    """The offsets of a part, which may overlap. Raises NoEdit when there are too many to examine quickly."""
    offset = -1
    for _ in range(3 + _MAX_COMPARED_CHARACTERS // (len(part) + 1000)):
        if (offset := text.find(part, offset + 1)) < 0:
            return
        yield offset
    raise NoEdit("matches many places; include more lines")


def _exact_lines(source: str, search: str, replacement: str) -> Iterator[_Splice]:
    for start in _occurrences("\n" + source, "\n" + search):
        yield _Splice(start, start + len(search), replacement)


@lru_cache(maxsize=1 << 14)
def _tokens(line: str) -> str:
    return " ".join(_TOKEN.findall(line.rstrip("\n"))) + "\n"


def _respaced_lines(source: str, search: str, replacement: str) -> Iterator[_Splice]:
    """Matches that differ in blank lines, spacing, or one shared offset of indentation."""
    lines = lines_of(source)
    offsets = [0, *accumulate(map(len, lines))]
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    tokens = [_tokens(lines[number]) for number in numbers]
    token_offsets = [0, *accumulate(map(len, tokens))]
    wanted = [line for line in lines_of(search) if line.strip()]
    for offset in _occurrences("\n" + "".join(tokens), "\n" + "".join(map(_tokens, wanted))):
        first = bisect_left(token_offsets, offset)
        matched = numbers[first : first + len(wanted)]
        shift = _shifter(indent_of(wanted[0]), indent_of(lines[matched[0]]))
        pairs = zip(wanted, matched, strict=True)
        if all(indent_of(shift(line)) == indent_of(lines[number]) for line, number in pairs):
            same = shift(wanted[0]) == wanted[0]
            text = replacement if same else "".join(shift(new) if new.strip() else new for new in lines_of(replacement))
            yield _Splice(offsets[matched[0]], offsets[matched[-1] + 1], text)


def _shifter(given: str, actual: str) -> Callable[[str], str]:
    """A function that moves a line by the offset which takes indentation `given` to `actual`."""
    if actual.endswith(given):
        return lambda line: actual.removesuffix(given) + line
    if given.endswith(actual):
        return lambda line: line.removeprefix(given.removesuffix(actual))
    return lambda line: line.replace(given, actual, len(indent_of(line)) // len(given))  # tabs and spaces


def _part_of_a_line(source: str, search: str, replacement: str) -> Iterator[_Splice]:
    search, replacement = search.strip(), replacement.strip()
    if "\n" in search + replacement:
        return
    for start in _occurrences(source, search):
        stop = start + len(search)
        # This keeps `x = 1` from matching inside `max = 1`, `x = 10` or `x = 1.5`.
        in_a_word = _WORD_PART.search(source[start - 1] + source[stop])
        if not in_a_word and "#" not in source[source.rfind("\n", 0, start) + 1 : start]:
            yield _Splice(start, stop, replacement)
