"""Giving a stored program the frozen text of a seed that has changed."""

from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from skerry.evolve.code.blocks import Layout, MarkerError, lines_of, split_files


def reframed(source: str, old_seeds: Sequence[str], new_seeds: Sequence[str]) -> str | None:
    """The program's own work inside its seed's new frozen text, or None if that text leaves no place for it."""
    with suppress(MarkerError):
        program, frames = Layout.of(source), [Layout.of(seed).frame for seed in old_seeds]
        if not new_seeds or any(Layout.of(seed).frame == program.frame for seed in new_seeds):
            return source
        index = frames.index(program.frame) if program.frame in frames else 0
        old, new = old_seeds[index] if old_seeds else source, new_seeds[index if index < len(new_seeds) else 0]
        seed = Layout.of(new)
        if not any(seed.frame):
            return source
        if len(program.blocks) == len(seed.blocks) and _has_the_same_blocks(old, new):
            return seed.filled(program.blocks)
        if (merged := _merged(old, source, new)) and Layout.of(merged).frame == seed.frame:
            return merged
    return None


def _has_the_same_blocks(old: str, new: str) -> bool:
    """Their text may differ, unless that is because one has moved or is now frozen."""
    before, after = Layout.of(old), Layout.of(new)
    if len(before.blocks) != len(after.blocks) or list(split_files(old, "")) != list(split_files(new, "")):
        return False
    pairs = zip(before.blocks, after.blocks, strict=True)
    return any(before.frame) and not any(was not in now and new.count(was) >= old.count(was) for was, now in pairs)


def _merged(old: str, program: str, new: str) -> str | None:
    """Make the program's changes to the old seed in the new one, wherever the changed lines still stand."""
    base, theirs, lines = lines_of(old), lines_of(program), lines_of(new)
    kept = SequenceMatcher(None, base, lines, autojunk=False).get_matching_blocks()
    for tag, start, stop, first, last in reversed(SequenceMatcher(None, base, theirs, autojunk=False).get_opcodes()):
        if tag != "equal":
            shifts = [now - was for was, now, size in kept if was <= start and stop <= was + size]
            if not shifts:
                return None
            lines[start + shifts[0] : stop + shifts[0]] = theirs[first:last]
    return "".join(lines)
