"""SEARCH/REPLACE blocks. Either every block applies, each at exactly one place, or none does."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from skerry.evolve.code.blocks import Layout, indent_of, lines_of, with_final_newline
from skerry.evolve.errors import NoEdit

MAX_BLOCKS = 200
_OPENER = re.compile(r"^[ \t]*<{5,9} ?SEARCH[ \t]*$", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*={5,9}[ \t]*\n", re.MULTILINE)
_CLOSER = re.compile(r"^[ \t]*>{5,9} ?REPLACE", re.MULTILINE)
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|\w+|\S""")


class Splice(NamedTuple):
    start: int
    stop: int
    text: str


def has_diffs(reply: str) -> bool:
    return _OPENER.search(reply) is not None


def apply_diffs(source: str, reply: str) -> str:
    _, *blocks = _OPENER.split(reply)
    if len(blocks) > MAX_BLOCKS:
        raise NoEdit(f"the reply has more than {MAX_BLOCKS} SEARCH/REPLACE blocks")
    for number, block in enumerate(blocks, 1):
        try:
            splice = _locate(with_final_newline(source), *_halves(block))
        except NoEdit as reason:
            raise NoEdit(f"SEARCH block {number} {reason}") from None
        source = source[: splice.start] + splice.text + source[splice.stop :]
    return source


def _halves(block: str) -> tuple[str, str]:
    body, *after = _CLOSER.split(block.removeprefix("\n"), maxsplit=1)
    halves = _DIVIDER.split(body)
    if not after or len(halves) != 2:
        raise NoEdit("needs one ======= line and a closing >>>>>>> REPLACE line")
    if not halves[0].strip():
        raise NoEdit("has nothing to search for")
    return halves[0], halves[1]


def _locate(source: str, search: str, replacement: str) -> Splice:
    blocks = Layout.of(source).spans()
    found_frozen = False
    for matches in (_exact_lines, _respaced_lines, _part_of_a_line):
        found = list(matches(source, search, replacement))
        editable = [hit for hit in found if any(hit.start < b.stop and b.start < hit.stop for b in blocks)]
        if len(editable) > 1:
            raise NoEdit(f"matches {len(editable)} places; include more lines")
        if editable:
            return editable[0]
        found_frozen = found_frozen or bool(found)
    if found_frozen:
        raise NoEdit("matches only text outside the evolve block")
    raise NoEdit("does not match the program")


def _exact_lines(source: str, search: str, replacement: str) -> Iterator[Splice]:
    for match in re.finditer(f"^(?={re.escape(search)})", source, re.MULTILINE):
        yield Splice(match.start(), match.start() + len(search), replacement)


def _respaced_lines(source: str, search: str, replacement: str) -> Iterator[Splice]:
    """Matches that differ in blank lines, spacing, or one shared offset of indentation."""
    lines = lines_of(source)
    offsets = [0, *accumulate(map(len, lines))]
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    tokens = [_TOKEN.findall(lines[number]) for number in numbers]
    wanted = [line for line in lines_of(search) if line.strip()]
    wanted_tokens = [_TOKEN.findall(line) for line in wanted]
    for first in range(len(numbers) - len(wanted) + 1):
        if tokens[first] != wanted_tokens[0] or tokens[first : first + len(wanted)] != wanted_tokens:
            continue
        matched = numbers[first : first + len(wanted)]
        shift = _shifter(indent_of(wanted[0]), indent_of(lines[matched[0]]))
        pairs = zip(wanted, matched, strict=True)
        if all(indent_of(shift(line)) == indent_of(lines[number]) for line, number in pairs):
            text = "".join(shift(line) if line.strip() else line for line in lines_of(replacement))
            yield Splice(offsets[matched[0]], offsets[matched[-1] + 1], text)


def _shifter(given: str, actual: str) -> Callable[[str], str]:
    """A function that moves a line by the offset which takes indentation `given` to `actual`."""
    if actual.endswith(given):
        return lambda line: actual.removesuffix(given) + line
    if given.endswith(actual):
        return lambda line: line.removeprefix(given.removesuffix(actual))
    return lambda line: line.replace(given, actual, len(indent_of(line)) // len(given))  # tabs and spaces


def _part_of_a_line(source: str, search: str, replacement: str) -> Iterator[Splice]:
    search, replacement = search.strip(), replacement.strip()
    if "\n" in search + replacement:
        return
    # The guards keep `x = 1` from matching inside `max = 1`, `x = 10` or `x = 1.5`.
    for match in re.finditer(rf"(?<![\w.]){re.escape(search)}(?![\w.])", source):
        line_start = source.rfind("\n", 0, match.start()) + 1
        if "#" not in source[line_start : match.start()]:
            yield Splice(match.start(), match.end(), replacement)
