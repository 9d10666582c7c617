"""Diffs for the page. One that is too long is shortened line by line, so that both sides of a change stay."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from skerry.terminal import plural

_CONTEXT_LINES, _CONTEXT_CHARACTERS = 2, 30
_MAX_ALIGNED_WORDS = 4000  # Aligning takes quadratic time.
_PHRASE_WORDS = 5  # The matcher ignores what is frequent, as nearly every single word of a formula is.
_WORD = re.compile(r"\w+\W*|\W+")
_GAP = "\u2026"


class Limits(NamedTuple):
    """How much of a diff is shown."""

    line_characters: int
    block_characters: int  # of the lines that one change removes, and again of those that it adds
    characters: int  # Later changes are only counted.


WHOLE = Limits(line_characters=5000, block_characters=30_000, characters=60_000)
BRIEF = Limits(line_characters=300, block_characters=800, characters=1600)


def diff(before: str, after: str, limits: Limits = WHOLE) -> str:
    """Give the hunks of a unified diff, without the names of files above them."""
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    # Most children change a few lines, and the matcher is slow on those that they share.
    start, end = (max(0, count - _CONTEXT_LINES) for count in _shared_ends(old, new))
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    hunks = list(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES))
    changes_left = sum(kind != "equal" for hunk in hunks for kind, *_ in hunk)
    parts: list[str] = []
    for hunk in hunks:
        (_, old_first, _, new_first, _), (_, _, old_last, _, new_last) = hunk[0], hunk[-1]
        old_span = f"{start + old_first + 1},{old_last - old_first}"
        new_span = f"{start + new_first + 1},{new_last - new_first}"
        parts.append(f"@@ -{old_span} +{new_span} @@")
        for kind, old_start, old_stop, new_start, new_stop in hunk:
            removed, added = old[old_start:old_stop], new[new_start:new_stop]
            if kind == "equal":
                parts += [f" {_without_middle(line, limits.line_characters)}" for line in removed]
                continue
            parts += [*_block("-", removed, added, limits), *_block("+", added, removed, limits)]
            changes_left -= 1
            if changes_left and sum(map(len, parts)) >= limits.characters:
                return "\n".join([*parts, f"{_GAP} {plural(changes_left, 'more change')}"])
    return "\n".join(parts)


def _block(sign: str, lines: Sequence[str], others: Sequence[str], limits: Limits) -> Iterator[str]:
    """Yield one side of a change. `others` are the lines of its other side."""
    characters = 0
    for at, line in enumerate(lines):
        if characters >= limits.block_characters:
            yield f"{_GAP} {plural(len(lines) - at, 'more line')} {'added' if sign == '+' else 'removed'}"
            return
        shown = sign + _shortened(line, others, limits.line_characters)
        characters += len(shown)
        yield shown


def _shortened(line: str, others: Sequence[str], limit: int) -> str:
    """Fold what a long line shares with the most similar of the others, so that its changed words stay."""
    if len(line) <= limit:
        return line
    other = max(others, key=lambda one: sum(_shared_ends(line, one)), default="")
    start, end = _shared_ends(line, other)
    middle, other_middle = line[start : len(line) - end], other[start : len(other) - end]
    if max(len(middle), len(other_middle)) > limit // 2:
        middle = _without_middle(_with_shared_words_folded(middle, other_middle), limit)
    return _folded(line[:start]) + middle + _folded(line[len(line) - end :])


def _with_shared_words_folded(text: str, other: str) -> str:
    # The matcher is not symmetric, and both sides of a change must fold alike, so they are always given in one order.
    first, second = (_WORD.findall(one) for one in sorted((text, other)))
    if max(len(first), len(second)) > _MAX_ALIGNED_WORDS:
        return text
    pieces = []
    matcher = SequenceMatcher(None, _phrases(first), _phrases(second))
    for kind, first_start, first_stop, second_start, second_stop in matcher.get_opcodes():
        piece = "".join(first[first_start:first_stop] if text < other else second[second_start:second_stop])
        pieces.append(_folded(piece) if kind == "equal" else piece)
    return "".join(pieces)


def _phrases(words: Sequence[str]) -> list[str]:
    return ["".join(words[at : at + _PHRASE_WORDS]) for at in range(len(words))]


def _shared_ends(one: Sequence[str], other: Sequence[str]) -> tuple[int, int]:
    """Count the items with which both begin, and the further ones with which both end."""
    start = sum(takewhile(bool, map(eq, one, other)))
    return start, sum(takewhile(bool, map(eq, reversed(one[start:]), reversed(other[start:]))))


def _folded(shared: str) -> str:
    return _without_middle(shared, 2 * _CONTEXT_CHARACTERS)


def _without_middle(text: str, limit: int) -> str:
    if len(text) <= limit + len(_GAP):
        return text
    return f"{text[: limit // 2]}{_GAP}{text[-limit // 2 :]}"
