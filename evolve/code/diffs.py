"""SEARCH/REPLACE blocks. Either every block applies, each at exactly one place, or none does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice, takewhile
from operator import eq

from skerry.evolve.code.blocks import Layout, MarkerError, editable_text, lines_holding, lines_of, split_files
from skerry.evolve.code.filenames import files_mentioned, name_alone
from skerry.evolve.code.matching import Edit, apply_edit
from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.errors import NoEdit

MAX_BLOCKS = 200
_OPENER = re.compile(r"^[ \t]*+<{5,9} ?SEARCH[ \t]*+$", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*+={5,9}[ \t]*+\n", re.MULTILINE)
_CLOSER = re.compile(r"^[ \t]*+>{5,9} ?REPLACE", re.MULTILINE)


def has_diffs(reply: str) -> bool:
    """Whether the reply opens a SEARCH/REPLACE block."""
    return any(_OPENER.match(line) for _, line in lines_holding(reply, "<<<<<"))


def apply_diffs(source: str, reply: str) -> str:
    """The source after the reply's SEARCH/REPLACE blocks, wherever in it they match. Raises NoEdit."""
    # Only the last few lines of the prose before the first block can name its file.
    start = next((offset for offset, _ in lines_holding(reply, "<<<<<")), 0)
    lead, *blocks = _OPENER.split(reply[max(start - 1000, 0) :])
    files, file, edits = split_files(source, ""), None, []
    for number, block in enumerate(blocks[: MAX_BLOCKS + 1], 1):
        titles = [title for line in lead.rsplit("\n", 5)[-5:] if (title := name_alone(line))]
        file = next(iter(files_mentioned(" ".join(titles), files)), file)
        body, *after = _CLOSER.split(block.removeprefix("\n"), maxsplit=1)
        halves = _DIVIDER.split(body)
        if not after or len(halves) != 2:
            raise NoEdit(f"SEARCH block {number} needs one ======= line and a closing >>>>>>> REPLACE line")
        edits.append(Edit(halves[0], halves[1], file))
        lead = after[0]
    return apply_edits(source, edits, "SEARCH block")


def apply_edits(source: str, edits: Sequence[Edit], noun: str) -> str:
    """The source after all the edits, in order. Raises NoEdit, whose message calls an edit by the noun."""
    if len(edits) > MAX_BLOCKS:
        raise NoEdit(f"the reply has more than {MAX_BLOCKS} {noun}s")
    for number, edit in enumerate(edits, 1):
        try:
            source = _across_blocks(source, edit) or apply_edit(source, edit)
        except NoEdit as reason:
            raise NoEdit(f"{noun} {number} {reason}") from None
    return source


def _across_blocks(source: str, edit: Edit) -> str | None:
    """The source after an edit that was copied from the prompt, which shows the blocks with nothing between them."""
    if edit.search in source or not ("EVOLVE-BLOCK-" in edit.search or "### FILE: " in edit.search):
        return None
    with suppress(NoEdit, MarkerError):
        shown = editable_text(source)
        old, new = Layout.of(shown), Layout.of(apply_edit(shown, edit))
        if [part.split() for part in old.frame] == [part.split() for part in new.frame]:
            return Layout.of(source).filled(new.blocks)
    return None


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
