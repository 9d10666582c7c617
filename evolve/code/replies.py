"""Turning a model's reply, or a program that a function wrote, into a child program."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from skerry.evolve.code.additions import with_needed
from skerry.evolve.code.blocks import Layout, MarkerError, join_files, split_files, with_final_newline
from skerry.evolve.code.diffs import apply_diffs, apply_edits, has_diffs
from skerry.evolve.code.fences import Fence, fences_of
from skerry.evolve.code.plain import plain_rewrite
from skerry.evolve.code.reasoning import MAX_REPLY_CHARACTERS, answer_of
from skerry.evolve.code.rewrites import apply_rewrites, restore_frozen
from skerry.evolve.code.selection import bare_code, holds_rewrite, may_hold, rewrites_in
from skerry.evolve.code.syntax import is_prose, try_python
from skerry.evolve.code.unified import hunks_in, is_unified
from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

__all__ = ["MAX_REPLY_CHARACTERS", "apply_reply", "apply_source"]

MAX_FENCES = 250
MAX_DEFINING_FENCES = 20


def apply_reply(parent: str, reply: str, *, main: str = "program.py") -> str:
    """The child's source, whose frozen text is byte for byte the parent's. Raises NoEdit."""
    return _checked(parent, lambda: _edited(parent, answer_of(reply), main))


def apply_source(parent: str, source: str, *, main: str = "program.py") -> str:
    """The child for the plain text of a program or of its block, under the rules for a rewrite. Raises NoEdit."""
    source = with_final_newline(plain_newlines(source.removeprefix("\ufeff")))
    if not source.strip():
        raise NoEdit("the program is empty")
    with suppress(NoEdit):
        return _checked(parent, lambda: source)
    return _checked(parent, lambda: _rewritten_as(parent, source, main, partial=False))


def _edited(parent: str, answer: str, main: str) -> str:
    fences = list(islice(fences_of(answer, python=main.endswith(".py")), MAX_FENCES + 1))
    if has_diffs(answer) and not any(_quotes_diffs(parent, fence) for fence in fences):
        return _completed(parent, apply_diffs(parent, answer), fences, main)
    if len(fences) > MAX_FENCES:
        raise NoEdit(f"the reply has more than {MAX_FENCES} fences")
    others = [fence for fence in fences if not is_unified(fence)]
    hunks = hunks_in(answer, fences, split_files(parent, main))
    if hunks and not (len(others) < len(fences) and holds_rewrite(parent, others, main)):
        return _completed(parent, apply_edits(parent, hunks, "hunk"), others, main)
    if not fences:
        return _rewritten_as(parent, bare_code(parent, answer, main), main)
    code = [fence.code for fence in others if may_hold(fence, main)]
    child = plain_rewrite(parent, code[0]) if len(code) == 1 and main.endswith(".py") else None
    return child or apply_rewrites(parent, rewrites_in(parent, others, main), main)


def _completed(parent: str, edited: str, fences: Sequence[Fence], main: str) -> str:
    """The child of a diff, with the imports and definitions that it needs from the fences beside the diff."""
    child = restore_frozen(parent, edited, main)
    beside = [fence for fence in fences[:MAX_DEFINING_FENCES] if not has_diffs(fence.code)]
    if not beside:
        return child
    old, files = split_files(parent, main), split_files(child, main)
    for name, text in files.items():
        for fence in reversed(beside):
            if text != old.get(name) and may_hold(fence, name) and not is_prose(name):
                files[name] = with_needed(files[name], name, fence.code)
    return child if files == split_files(child, main) else join_files(files)


def _quotes_diffs(parent: str, fence: Fence) -> bool:
    """Whether a fence holds a program that contains SEARCH/REPLACE blocks, as a prompt about them does."""
    if not has_diffs(fence.code):
        return False
    opening = "\n".join(fence.code.lstrip().split("\n", 2)[:2])
    return try_python(fence.code) is not None or (has_diffs(parent) and not has_diffs(opening))


def _rewritten_as(parent: str, code: str, main: str, *, partial: bool = True) -> str:
    fence = Fence(lead="", delimiter="", info="", code=code, closed=True)
    return apply_rewrites(parent, rewrites_in(parent, [fence], main), main, partial=partial)


def _checked(parent: str, edit: Callable[[], str]) -> str:
    try:
        child = edit()
        if Layout.of(child).frame != Layout.of(parent).frame:
            raise NoEdit("the edit changes text outside the evolve block")
    except MarkerError as error:
        raise NoEdit(f"the edit breaks the markers: {error}") from None
    return child
