"""Unified diffs. Their hunks are found by their text, because models often get the line numbers wrong."""

import re
from collections.abc import Collection, Iterator, Sequence

from skerry.evolve.code.blocks import lines_holding, lines_of, with_final_newline
from skerry.evolve.code.fences import Fence
from skerry.evolve.code.filenames import files_mentioned
from skerry.evolve.code.matching import Edit

_START = re.compile(r"^(?:@@(?: |$)|--- .*\n\+\+\+ |diff --git )", re.MULTILINE)
_HEADER = re.compile(r"^(?:diff --git .*\n(?:index .*\n)?)?--- .*\n\+\+\+ (?:b/)?(.*)\n", re.MULTILINE)
_HUNK = re.compile(r"^@@(?: -[\d,]++ \+(\d{1,9}))?.*\n", re.MULTILINE)


def is_unified(fence: Fence) -> bool:
    """Whether the fence holds a unified diff."""
    return fence.label in ("diff", "patch", "udiff") or _START.match(fence.code.lstrip("\n")) is not None


def hunks_in(reply: str, fences: Sequence[Fence], files: Collection[str]) -> list[Edit]:
    """The hunks of the unified diffs in a reply, whether they are fenced or not."""
    lead = fences[0].lead if fences else reply
    if lines_holding(lead, "@@", "+++ ", "diff --git ") and _START.search(lead) and (start := _START.search(reply)):
        return list(_hunks(reply[start.start() :], "", files, fenced=False))
    return [edit for each in filter(is_unified, fences) for edit in _hunks(each.code, each.caption, files, fenced=True)]


def _hunks(diff: str, caption: str, files: Collection[str], *, fenced: bool) -> Iterator[Edit]:
    sections = [caption, *_HEADER.split(with_final_newline(diff))]
    for title, section in zip(sections[::2], sections[1::2], strict=True):
        file = next(iter(files_mentioned(title, files)), None)
        # The number in the new file is the one that holds once the earlier hunks have been applied.
        hunks = [None, *_HUNK.split(section)]
        for line, body in zip(hunks[::2], hunks[1::2], strict=True):
            search, replacement = _sides(body or "", fenced=fenced)
            if search != replacement:
                yield Edit(search, replacement, file, int(line) if line else None)


def _sides(body: str, *, fenced: bool) -> tuple[str, str]:
    old, new = [], []
    for line in lines_of(body.rstrip("\n") + "\n"):
        sign = line[0]
        if sign not in " +-\\\n" and not fenced:
            break
        # Models often leave out the space in front of an unchanged line.
        text = line[1:] if sign in " +-" else line
        if sign not in "+\\":
            old.append(text)
        if sign not in "-\\":
            new.append(text)
    while old and new and old[-1] == new[-1] == "\n":
        del old[-1], new[-1]
    return "".join(old), "".join(new)
