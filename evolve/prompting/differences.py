"""Another program as a diff from the parent. Relatives share most of their text, which is then paid for once."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from operator import eq

from skerry.evolve.code.blocks import lines_of, with_final_newline

_CONTEXT_LINES = 1
_MAX_LINES_COMPARED = 2000
_MAX_SHARE = 2 / 3  # A diff that is nearly as long as the program is harder to read than the program.


@lru_cache(64)  # A prompt that does not fit is made again.
def short_diff(before: str, after: str) -> str:
    """The whole unified diff, or nothing if the texts are equal or have too little in common."""
    diff = "".join(_hunks(*(lines_of(with_final_newline(text)) for text in (before, after))))
    return diff if len(diff) <= _MAX_SHARE * len(after) else ""


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    # Comparing lines is slow, so the start and the end that both share are left out of it.
    start = _skippable(old, new)
    end = _skippable(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MAX_LINES_COMPARED:
        return
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = group[0], group[-1]
        yield f"@@ -{start + old_start + 1},{old_stop - old_start} +{start + new_start + 1},{new_stop - new_start} @@\n"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_from:old_to])
            if tag != "equal":
                yield from (f"+{line}" for line in new[new_from:new_to])


def _skippable(old: Sequence[str], new: Sequence[str]) -> int:
    """How many of the first lines are equal, and not needed as context."""
    return max(0, sum(takewhile(bool, map(eq, old, new))) - _CONTEXT_LINES)
