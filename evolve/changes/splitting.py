"""The changes between a seed and a winner, as statements or terms of a sum that can be reverted one by one."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from skerry.evolve.changes.statements import WORD, Lines, filled, first_code, statements
from skerry.evolve.code.blocks import Layout, indent_of, lines_of
from skerry.evolve.code.editable import files_of
from skerry.evolve.code.syntax import fingerprint

_HEAD = re.compile(r"\s*(?:(?:return|if|for|while)\b|[^=(:{\n]*)")
_SUM = re.compile(r"""\s*(?:return |[\w. ]+ [-+*]?= )[^"'#]*$""")  # A string or a comment may hold a plus too.
_SUM_TOKEN = re.compile(r" [-+] |[][(){}]")
_COEFFICIENT = re.compile(r"^ [-+] |\b\d[\d.]*(?:e[-+]?\d+)?(?: \* )?")

Opens = Callable[[Lines], bool]


class Change(NamedTuple):
    """A stretch of the winner's text, and what the seed has in its place."""

    start: int
    stop: int
    old: str


class Changes:
    """At most `limit` changes, numbered from 1. Reverting all of them gives the seed, blank lines aside."""

    def __init__(self, seed: str, winner: str, filename: str, limit: int) -> None:
        self._winner, self._filename = winner, filename
        self._changes = [one for one in changes_between(seed, winner, self._opens) if not self._is_spacing(one)]
        while len(self._changes) > limit:
            self._merge(min(range(len(self._changes) - 1), key=self._span_with_next))
        self._merge_until_each_parses()
        # Only a name that one of the two programs lacks can tie changes together.
        novel = set(WORD.findall(seed)) ^ set(WORD.findall(winner))
        self._names = [novel.intersection(WORD.findall(f"{one.old} {self._new(one)}")) for one in self._changes]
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

    def can_revert(self, numbers: Collection[int]) -> bool:
        """Whether it is safe to try the winner without these changes."""
        return True

    def looks_idle(self, number: int) -> bool:
        """Whether the change need not be measured alone, but only when it is dropped."""
        return False

    def shortens(self, number: int) -> bool:
        """Whether the change removed more lines than it added."""
        change = self._changes[number - 1]
        return len(filled(lines_of(change.old))) > len(filled(lines_of(self._new(change))))

    def relatedness(self, one: int, other: int) -> float:
        """The new or removed names that two changes share, where a name counts for more if few changes have it."""
        return sum(1 / self._uses[name] for name in sorted(self._names[one - 1] & self._names[other - 1]))

    def describe(self, number: int) -> dict[str, Any]:
        """The change's number, its file and line in the winner, and its diff."""
        change = self._changes[number - 1]
        file = [file for file in files_of(self._winner, self._filename) if file.start <= change.start][-1]
        new = self._new(change)
        before = self._winner[file.start : change.start] + new[: len(new) - len(new.lstrip("\n"))]
        diff = list(difflib.unified_diff(filled(lines_of(change.old)), filled(lines_of(new)), n=0))[2:]
        lead = "    ..." if self._winner[: change.start][-1:] not in "\n" else ""  # It begins in the middle of a line.
        diff = [f"{line[0]}{lead}{line[1:].rstrip()}\n" for line in diff if not line.startswith("@@")]
        return {"number": number, "file": file.name, "line": before.count("\n") + 1, "diff": "".join(diff)}

    def _opens(self, statement: Lines) -> bool:
        """Whether the parts of a changed statement are changes of their own."""
        return True

    def _is_spacing(self, change: Change) -> bool:
        return filled(lines_of(change.old)) == filled(lines_of(self._new(change)))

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


def changes_between(seed: str, winner: str, opens: Opens) -> Iterator[Change]:
    """Every stretch that differs, if only in its blank lines. A statement is one stretch unless it `opens`."""
    old, new = Layout.of(seed), Layout.of(winner)
    if old.frame != new.frame:
        old, new = Layout(("", ""), (seed,)), Layout(("", ""), (winner,))
    for old_block, new_block, span in zip(old.blocks, new.blocks, new.spans(), strict=True):
        offset = span.start
        for before, after in _aligned(lines_of(old_block), lines_of(new_block), opens):
            start, offset = offset, offset + sum(map(len, after))
            if "".join(before) != "".join(after):
                yield Change(start, offset, "".join(before))


def _aligned(old: Lines, new: Lines, opens: Opens) -> Iterator[tuple[Lines, Lines]]:
    """Pair all the old lines with all the new. Equal statements pair first, and then those that begin alike."""
    for olds, news, are_equal in _matched(statements(old), statements(new), lambda one: "".join(filled(one))):
        if are_equal:
            yield from zip(olds, news, strict=True)
            continue
        for before, after, begin_alike in _matched(olds, news, _head):
            if len(before) == len(after):
                for one, other in zip(before, after, strict=True):
                    yield from _inside(one, other, opens) if begin_alike and opens(one) else [(one, other)]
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


def _inside(old: Lines, new: Lines, opens: Opens) -> Iterator[tuple[Lines, Lines]]:
    """Pair the first lines of two statements, and then the statements of their bodies."""
    one, other = first_code(old) + 1, first_code(new) + 1
    margins = {indent_of(line) for body in (old[one:], new[other:]) for line in filled(body)[:1]}
    if old[one:] and new[other:] and len(margins) == 1:
        yield old[:one], new[:other]
        yield from _aligned(old[one:], new[other:], opens)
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
        if token[0] in (" + ", " - ") and depth == 0:
            cuts.append(token.start())
    return [[line[start:stop]] for start, stop in pairwise([*cuts, len(line.rstrip(";\n")), len(line)])]


def _head(statement: Lines) -> str:
    return str(_HEAD.findall(statement[first_code(statement)])[0].strip())
