"""SEARCH/REPLACE blocks. Either every block applies, each at exactly one place, or none does."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice, takewhile
from operator import eq

from skerry.evolve.code.blocks import Layout, MarkerError, editable_text, lines_holding, lines_of, split_files
from skerry.evolve.code.filenames import files_mentioned, name_alone
from skerry.evolve.code.matching import Edit, apply_edit
from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.code.syntax import language_of
from skerry.evolve.code.unified import files_named
from skerry.evolve.errors import NoEdit

MAX_BLOCKS = 200
# Models miss the markers in many small ways, none of which changes what they mean.
_EDGE = r"^[ \t]*+(?:\*\*|`|#|//)? ?"
_OPENER = re.compile(_EDGE + r"(?:<{3,12}|-{5,9}(?= SEARCH$)) ?(?i:SEARCH|ORIGINAL|FIND)\b(?!/)(.*+)$", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*+={5,9}(?: ?REPLACE)?[ \t]*+\n", re.MULTILINE)
_LOOSE_DIVIDER = re.compile(_EDGE + r"={3,12}[ \t*`]*+\n", re.MULTILINE)
_CLOSER = re.compile(
    _EDGE + r"(?:(?:>{4,12}|\+{5,9}) ?(?i:REPLACE|UPDATED|END)\b[^`\n]*+|>>> ?REPLACE\b|>{5,12}[ \t]*+$)", re.MULTILINE
)
_FENCED = re.compile(r"\A\s*+```\w*+\n(.*)^```\s*+\Z", re.DOTALL | re.MULTILINE)


def has_diffs(reply: str) -> bool:
    """Whether the reply opens a SEARCH/REPLACE block."""
    return _first_opener(reply) is not None


@lru_cache(2)
def _first_opener(reply: str) -> int | None:
    return next((offset for offset, line in lines_holding(reply, "<<<", "- SEARCH") if _OPENER.match(line)), None)


def edits_in(source: str, reply: str) -> tuple[list[Edit], str]:
    """The reply's SEARCH/REPLACE blocks, and the rest of the reply. Raises NoEdit."""
    start = _first_opener(reply) or 0
    _, *parts = _OPENER.split(reply[start:])
    files, likely, edits, rest = split_files(source, ""), list[str](), [], [reply[:start]]
    for number, (label, block) in enumerate(islice(zip(parts[::2], parts[1::2], strict=True), MAX_BLOCKS + 1), 1):
        body, *after = _CLOSER.split(block.removeprefix("\n"), maxsplit=1)
        halves = _DIVIDER.split(body)
        halves = _LOOSE_DIVIDER.split(body) if len(halves) == 1 else halves
        if not after or len(halves) != 2:
            raise NoEdit(f"SEARCH block {number} needs one ======= line and a closing >>>>>>> REPLACE line")
        search, replacement = halves if "```" in source else (_FENCED.sub(r"\1", half) for half in halves)
        named, mentioned = _files_above(f"{rest[-1][-1000:]}{label}", files) if len(files) > 1 else ([], [])
        likely = named or mentioned or likely
        edits.append(Edit(search, replacement, likely, bool(named)))
        rest += after
    return edits, "".join(rest)


def has_closer(reply: str) -> bool:
    """Whether a line of the reply ends a SEARCH/REPLACE block."""
    return any(_CLOSER.match(line) for _, line in lines_holding(reply, ">>>", "+++++"))


def _files_above(lead: str, files: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The files that the last lines above a block name as a title, and those that a sentence there mentions."""
    lines = [line for line in lead.split("\n") if line.strip()][-3:]
    for line in reversed(lines):
        title = name_alone(re.sub(r"^\s*`{3,}\w*[: ]", "", line), files)
        if title and (files_mentioned(title, files) or language_of(title) in map(language_of, files)):
            return files_named(title, files), []
    return [], files_mentioned(" ".join(lines), files)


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
            return diff if apply_edits(parent, edits_in(parent, answer_of(diff))[0], "block") == child else None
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
