"""The changes between a seed and a winner, as statements or terms of a sum that can be reverted one by one.

Statements are told apart by their indentation, so this works for any language, and line by line for prose.
"""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from skerry.evolve.code.blocks import Layout, indent_of, lines_of
from skerry.evolve.code.editable import files_of
from skerry.evolve.code.syntax import fingerprint

_PREFACE = re.compile(r"\s*(?:$|#\s|//|@)")  # A blank line, a comment or a decorator belongs to what follows.
_CONTINUATION = re.compile(r"\s*(?:[)\]}{]|(?:else|elif|except|finally|catch)\b)")
_HEAD = re.compile(r"\s*(?:(?:return|if|for|while)\b|[^=(:{\n]*)")
_SUM = re.compile(r"""\s*(?:return |[\w. ]+ [-+*]?= )[^"'#]*$""")  # A string or a comment may hold a plus too.
_SUM_TOKEN = re.compile(r" [-+] |[][(){}]")
_COEFFICIENT = re.compile(r"^ [-+] |\b\d[\d.]*(?:e[-+]?\d+)?(?: \* )?")
_WORD = re.compile(r"\b[^\W\d]\w*")

Lines = Sequence[str]


class Change(NamedTuple):
    """A stretch of the winner's text, and what the seed has in its place."""

    start: int
    stop: int
    old: str


class Changes:
    """At most `limit` changes, numbered from 1. Reverting all of them gives the seed, blank lines aside."""

    def __init__(self, seed: str, winner: str, filename: str, limit: int) -> None:
        self._winner, self._filename = winner, filename
        self._changes = list(_changes_between(seed, winner))
        while len(self._changes) > limit:
            self._merge(min(range(len(self._changes) - 1), key=self._span_with_next))
        self._merge_until_each_parses()
        # Only a name that one of the two programs lacks can tie changes together.
        novel = set(_WORD.findall(seed)) ^ set(_WORD.findall(winner))
        self._names = [novel.intersection(_WORD.findall(f"{one.old} {self._new(one)}")) for one in self._changes]
        self._uses = Counter(name for names in self._names for name in names)

    @property
    def numbers(self) -> range:
        """The number of every change, in the order of the text."""
        return range(1, len(self._changes) + 1)

    def without(self, numbers: Collection[int]) -> str:
        """The winner with these changes reverted."""
        text = self._winner
        for number in sorted(numbers, reverse=True):
            start, stop, old = self._changes[number - 1]
            text = text[:start] + old + text[stop:]
        return text

    def shortens(self, number: int) -> bool:
        """Whether the change removed more lines than it added."""
        change = self._changes[number - 1]
        return len(_filled(lines_of(change.old))) > len(_filled(lines_of(self._new(change))))

    def relatedness(self, one: int, other: int) -> float:
        """The new or removed names that two changes share, where a name counts for more if few changes have it."""
        return sum(1 / self._uses[name] for name in sorted(self._names[one - 1] & self._names[other - 1]))

    def describe(self, number: int) -> dict[str, Any]:
        """The change's number, its file and line in the winner, and its diff."""
        change = self._changes[number - 1]
        file = [file for file in files_of(self._winner, self._filename) if file.start <= change.start][-1]
        new = self._new(change)
        before = self._winner[file.start : change.start] + new[: len(new) - len(new.lstrip("\n"))]
        diff = list(difflib.unified_diff(_filled(lines_of(change.old)), _filled(lines_of(new)), n=0))[2:]
        lead = "    ..." * (self._winner[: change.start][-1:] not in "\n")  # It begins in the middle of a line.
        diff = [f"{line[0]}{lead}{line[1:].rstrip()}\n" for line in diff if not line.startswith("@@")]
        return {"number": number, "file": file.name, "line": before.count("\n") + 1, "diff": "".join(diff)}

    def _new(self, change: Change) -> str:
        return self._winner[change.start : change.stop]

    def _span_with_next(self, index: int) -> int:
        return self._changes[index + 1].stop - self._changes[index].start

    def _merge(self, index: int) -> None:
        first, second = self._changes[index : index + 2]
        old = first.old + self._winner[first.stop : second.start] + second.old
        self._changes[index : index + 2] = [Change(first.start, second.stop, old)]

    def _merge_until_each_parses(self) -> None:
        number = 1
        while number <= len(self._changes) > 1:
            if self._parses_without(number):
                number += 1
                continue
            if number == len(self._changes) or (number > 1 and self._parses_without(number - 1, number)):
                number -= 1
            self._merge(number - 1)

    def _parses_without(self, *numbers: int) -> bool:
        try:
            return bool(fingerprint(self.without(numbers), self._filename))
        except SyntaxError:
            return False


def _changes_between(seed: str, winner: str) -> Iterator[Change]:
    old, new = Layout.of(seed), Layout.of(winner)
    if old.frame != new.frame:
        old, new = Layout(("", ""), (seed,)), Layout(("", ""), (winner,))
    for old_block, new_block, span in zip(old.blocks, new.blocks, new.spans(), strict=True):
        offset = span.start
        for before, after in _aligned(lines_of(old_block), lines_of(new_block)):
            start, offset = offset, offset + sum(map(len, after))
            if _filled(before) != _filled(after):
                yield Change(start, offset, "".join(before))


def _aligned(old: Lines, new: Lines) -> Iterator[tuple[Lines, Lines]]:
    """Pair all the old lines with all the new. Equal statements pair first, and then those that begin alike."""
    for olds, news, are_equal in _matched(_statements(old), _statements(new), lambda one: "".join(_filled(one))):
        if are_equal:
            yield from zip(olds, news, strict=True)
            continue
        for before, after, begin_alike in _matched(olds, news, _head):
            if len(before) == len(after):
                for one, other in zip(before, after, strict=True):
                    yield from _inside(one, other) if begin_alike else [(one, other)]
            elif not after:
                yield from ((one, []) for one in before)
            else:  # The last new statement, which is the likeliest to use the others, takes the place of the old ones.
                yield from (([], one) for one in after[:-1])
                yield [line for one in before for line in one], after[-1]


def _matched(
    old: Sequence[Lines], new: Sequence[Lines], key: Callable[[Lines], str]
) -> Iterator[tuple[Sequence[Lines], Sequence[Lines], bool]]:
    matcher = difflib.SequenceMatcher(None, list(map(key, old)), list(map(key, new)), autojunk=False)
    for tag, start, stop, first, last in matcher.get_opcodes():
        yield old[start:stop], new[first:last], tag == "equal"


def _inside(old: Lines, new: Lines) -> Iterator[tuple[Lines, Lines]]:
    """Pair the first lines of two statements, and then the statements of their bodies."""
    one, other = _first_code(old) + 1, _first_code(new) + 1
    margins = {indent_of(line) for body in (old[one:], new[other:]) for line in _filled(body)[:1]}
    if old[one:] and new[other:] and len(margins) == 1:
        yield old[:one], new[:other]
        yield from _aligned(old[one:], new[other:])
    elif len(old) == one and len(new) == other:
        yield old[:-1], new[:-1]
        yield from _aligned_terms(old[-1], new[-1])
    else:
        yield old, new


def _aligned_terms(old: str, new: str) -> Iterator[tuple[Lines, Lines]]:
    """Pair the terms of two sums that differ only in their numbers. The first have no operator, and always pair."""
    if not (_SUM.match(old) and _SUM.match(new)):
        yield [old], [new]
        return
    (first, *olds, end), (other, *news, other_end) = _terms(old), _terms(new)
    yield first, other
    for before, after, _ in _matched(olds, news, lambda term: _COEFFICIENT.sub("", term[0])):
        yield from zip_longest(before, after, fillvalue=list[str]())
    yield end, other_end


def _terms(line: str) -> list[Lines]:
    """Cut a line before each plus or minus that is outside brackets, and before its ending."""
    cuts, depth = [0], 0
    for token in _SUM_TOKEN.finditer(line):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        cuts += [token.start()] * (token[0] in (" + ", " - ") and depth == 0)
    return [[line[start:stop]] for start, stop in pairwise([*cuts, len(line.rstrip(";\n")), len(line)])]


def _statements(lines: Lines) -> list[Lines]:
    starts, margin, after_code = [0], None, 0
    for number, line in enumerate(lines):
        if not _PREFACE.match(line):
            indent = len(indent_of(line))
            if margin is None or indent < margin or (indent == margin and not _CONTINUATION.match(line)):
                starts, margin = [*starts, after_code], indent
            after_code = number + 1
    return [lines[start:stop] for start, stop in pairwise([*starts, after_code, len(lines)]) if start < stop]


def _first_code(statement: Lines) -> int:
    return next((number for number, line in enumerate(statement) if not _PREFACE.match(line)), len(statement) - 1)


def _head(statement: Lines) -> str:
    return str(_HEAD.findall(statement[_first_code(statement)])[0].strip())


def _filled(lines: Lines) -> list[str]:
    return [line for line in lines if line.strip()]
