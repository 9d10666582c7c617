"""What one edit changed, and whether a later program still has that.

Each run of changed lines is known by the token n-grams that the parent has nowhere. A program keeps the change if it
has most of the n-grams of any run. So layout, comments and a tuned number hide nothing, and a rewrite is new.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from skerry.evolve.code.blocks import editable_text, indent_of
from skerry.evolve.code.syntax import is_prose
from skerry.evolve.code.trees import grammar_of, with_literals

Mark = tuple[str, ...]  # a few tokens in a row, or a seam: two whole lines in a row

_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
# Each branch begins with a plain character, which lets the search skip all other text.
_COMMENT_OR_STRING = re.compile(rf'(?ms)#[^\n]*|\n(?<=:\n)[ \t]*""".*?"""$|{_STRING}')
_TOKEN = re.compile(r"\d[\w.]*|\w+|\S")
_IMPORT = re.compile(r"\s*(?:import|from|use|# include) ")
_LONGEST_NGRAM = 3


class _Hunk(NamedTuple):
    """The marks that a run of changed lines brought, or those that it took away."""

    marks: frozenset[Mark]
    is_deletion: bool = False

    def is_in(self, marks: set[Mark]) -> bool:
        share = len(self.marks & marks) / len(self.marks)
        return share < 0.5 if self.is_deletion else share > 0.5


class Change:
    """How a program differs from its first parent. What it took from another parent is not its own."""

    def __init__(self, source: str, parents: Sequence[str], filename: str) -> None:
        self._filename = filename
        first, *others = [self._lines(editable_text(parent)) for parent in parents] or [[]]
        after = self._lines(editable_text(source))
        # An import that is left behind does nothing, so it counts only where it is the whole change.
        hunks = list(_hunks(_without_imports(first), _without_imports(after))) or list(_hunks(first, after))
        self._hunks = [hunk for hunk in hunks if not any(hunk.is_in(_marks(other)) for other in others)] or hunks
        self._wanted = frozenset[Mark]().union(*(hunk.marks for hunk in self._hunks))
        self._wanted_pairs = [set(mark) - {""} for mark in self._wanted if len(mark) == 2]
        self._wanted_in = lru_cache(16_384)(lambda line: self._wanted & _ngrams([line]))  # Relatives share most lines.

    def is_kept_in(self, source: str) -> bool:
        """Whether a program has any part of the change."""
        marks = self._marks_in(source)
        return any(hunk.is_in(marks) for hunk in self._hunks)

    def is_whole_in(self, source: str) -> bool:
        """Whether a program has every part of the change."""
        marks = self._marks_in(source)
        return all(hunk.is_in(marks) for hunk in self._hunks)

    def is_quoted_in(self, text: str, *, exactly: bool = False) -> bool:
        """Whether a text that is no program holds code that the change brought, or `exactly` that code."""
        marks = _marks([_normalised(line.removeprefix("+")) for line in text.splitlines()])  # It may be in a diff.
        quoted = [hunk for hunk in self._hunks if not hunk.is_deletion and hunk.is_in(marks)]
        # A comment may follow the code, so the ends of lines need not match.
        return any(not exactly or all("\n" in mark for mark in hunk.marks - marks) for hunk in quoted)

    def _marks_in(self, source: str) -> set[Mark]:
        lines = self._lines(editable_text(source))
        distinct = set(lines)
        seams = _seams(_without_imports(lines)) if any(map(distinct.issuperset, self._wanted_pairs)) else set()
        return seams.union(*filter(None, map(self._wanted_in, distinct)))

    def _lines(self, text: str) -> list[str]:
        if grammar := grammar_of(self._filename):
            code = with_literals(text, grammar)
        else:
            code = text if is_prose(self._filename) else _COMMENT_OR_STRING.sub(_without_comment, text)
        return list(filter(None, map(_normalised, code.split("\n"))))


def _without_comment(match: re.Match[str]) -> str:
    """A docstring's match begins with the line break before it, which stays."""
    text = match[0]
    return "" if text[0] == "#" else "\n" if text[0] == "\n" else text


@lru_cache(16_384)
def _normalised(line: str) -> str:
    tokens = _TOKEN.findall(line)
    return indent_of(line) + " ".join(tokens) if tokens else ""


def _without_imports(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not _IMPORT.match(line)]


def _hunks(before: Sequence[str], after: Sequence[str]) -> Iterator[_Hunk]:
    old, new = _marks(before), _marks(after)
    for kind, old_start, old_end, start, end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        if brought := _ngrams(after[start:end]) - old:
            yield _Hunk(frozenset(brought))
        elif kind == "delete" and (taken := _ngrams(before[old_start:old_end]) - new):
            yield _Hunk(frozenset(taken), is_deletion=True)
        elif seams := set(pairwise(["", *after, ""][start : end + 2])) - old:  # Lines moved, or were repeated.
            yield _Hunk(frozenset(seams))


def _marks(lines: Sequence[str]) -> set[Mark]:
    return _ngrams(lines) | _seams(lines)


def _seams(lines: Sequence[str]) -> set[Mark]:
    return set(pairwise(["", *lines, ""]))


def _ngrams(lines: Iterable[str]) -> set[Mark]:
    found: set[Mark] = set()
    for line in lines:
        tokens = ["\n", *_TOKEN.findall(line), "\n"]
        for length in range(1, _LONGEST_NGRAM + 1):
            found.update(tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1))
    return found - {("\n",)}
