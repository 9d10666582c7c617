"""Turning a model's reply into a child program."""

import re

from skerry.evolve.code.blocks import Layout, MarkerError
from skerry.evolve.code.diffs import apply_diffs, has_diffs
from skerry.evolve.code.rewrites import apply_rewrite
from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

MAX_REPLY_CHARACTERS = 400_000
_THOUGHT_START = re.compile(r"^[ \t]*<think>", re.MULTILINE)
# A tag that a quote follows is part of a string in the code.
_THOUGHT_END = re.compile(r"</think>(?![\"'])")


def apply_reply(parent: str, reply: str, *, main: str = "program.py") -> str:
    """The child's source, whose frozen text is byte for byte the parent's. Raises NoEdit."""
    answer = _after_reasoning(plain_newlines(reply))
    if len(answer) > MAX_REPLY_CHARACTERS:
        raise NoEdit(f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
    try:
        if has_diffs(answer):
            child = apply_diffs(parent, answer)
        else:
            child = apply_rewrite(parent, answer, main)
        frame = Layout.of(child).frame
    except MarkerError as error:
        raise NoEdit(f"the edit breaks the markers: {error}") from None
    if frame != Layout.of(parent).frame:
        raise NoEdit("the edit changes text outside the evolve block")
    return child


def _after_reasoning(reply: str) -> str:
    answer = _THOUGHT_END.split(reply)[-1]
    if _THOUGHT_START.search(answer):
        raise NoEdit("the reply ends inside its reasoning")
    return answer
