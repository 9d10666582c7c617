"""SEARCH/REPLACE blocks. Either every block applies, each at exactly one place, or none does."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import accumulate, islice, takewhile
from operator import eq
from typing import NamedTuple

from skerry.evolve.code.blocks import Layout, MarkerError, indent_of, lines_of, with_final_newline
from skerry.evolve.code.reasoning import answer_of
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


def diff_between(parent: str, child: str) -> str | None:
    """SEARCH/REPLACE blocks that turn the parent into the child, or None if there are none that do."""
    with suppress(MarkerError, NoEdit):
        old, new = Layout.of(parent), Layout.of(child)
        if old.frame == new.frame and parent != child:
            diff = "".join(islice(_blocks_between(parent, child), MAX_BLOCKS + 1))
            return diff if apply_diffs(parent, answer_of(diff)) == child else None
    return None


def _blocks_between(parent: str, child: str) -> Iterator[str]:
    old, new = lines_of(parent), lines_of(child)
    # Each evolve block is compared on its own, so that no change is found to move a marker.
    for was, now in zip(Layout.of(parent).spans(), Layout.of(child).spans(), strict=True):
        old_line, new_line = parent.count("\n", 0, was.start), child.count("\n", 0, now.start)
        for removed, added in _changes(lines_of(parent[was.start : was.stop]), lines_of(child[now.start : now.stop])):
            # Blocks apply in order, so the text above this one is already the child's.
            above, rest = new[: new_line + added.start], old[old_line + removed.start :]
            replacement = new[len(above) : new_line + added.stop]
            yield _unique_block(above, rest[: len(removed)], replacement, rest[len(removed) :])


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    """The numbers of the lines that each change removes and adds."""
    # SequenceMatcher skips very common lines, so it would miss an unchanged start or end that is made of them.
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    matcher = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end])
    for group in matcher.get_grouped_opcodes(1):
        changes = [[start + number for number in numbers] for tag, *numbers in group if tag != "equal"]
        yield range(changes[0][0], changes[-1][1]), range(changes[0][2], changes[-1][3])


def _shared_length(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _unique_block(above: list[str], old: list[str], new: list[str], below: list[str]) -> str:
    """One SEARCH/REPLACE block, with lines of context added until it matches in only one place."""
    text, context = "".join(["\n", *above, *old, *below]), 0
    while True:
        before, after = above[max(len(above) - context, 0) :], below[:context]
        search = "".join(before + old + after)
        if (search.strip() and text.find("\n" + search) == text.rfind("\n" + search)) or context > len(text):
            return f"<<<<<<< SEARCH\n{search}=======\n{''.join(before + new + after)}>>>>>>> REPLACE\n"
        context = 2 * context or 1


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
