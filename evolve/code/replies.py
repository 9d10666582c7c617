"""Turning a model's reply, or a program that a function wrote, into a child program."""

from contextlib import suppress

from skerry.evolve.code.blocks import Layout, MarkerError, with_final_newline
from skerry.evolve.code.diffs import apply_diffs, has_diffs
from skerry.evolve.code.reasoning import MAX_REPLY_CHARACTERS, answer_of
from skerry.evolve.code.rewrites import apply_code, apply_rewrite
from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

__all__ = ["MAX_REPLY_CHARACTERS", "apply_reply", "apply_source"]


def apply_reply(parent: str, reply: str, *, main: str = "program.py") -> str:
    """The child's source, whose frozen text is byte for byte the parent's. Raises NoEdit."""
    answer = answer_of(reply)
    try:
        child = apply_diffs(parent, answer) if has_diffs(answer) else apply_rewrite(parent, answer, main)
        return _checked(parent, child)
    except MarkerError as error:
        raise NoEdit(f"the edit breaks the markers: {error}") from None


def apply_source(parent: str, source: str, *, main: str = "program.py") -> str:
    """The child for the plain text of a program or of its block, under the rules for a rewrite. Raises NoEdit."""
    source = with_final_newline(plain_newlines(source.removeprefix("\ufeff")))
    if not source.strip():
        raise NoEdit("the program is empty")
    with suppress(MarkerError, NoEdit):
        return _checked(parent, source)
    try:
        return _checked(parent, apply_code(parent, source, main))
    except MarkerError as error:
        raise NoEdit(f"the edit breaks the markers: {error}") from None


def _checked(parent: str, child: str) -> str:
    if Layout.of(child).frame != Layout.of(parent).frame:
        raise NoEdit("the edit changes text outside the evolve block")
    return child
