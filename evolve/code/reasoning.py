"""The answer that follows a model's reasoning."""

import re

from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

MAX_REPLY_CHARACTERS = 400_000
_THOUGHT_START = re.compile(r"^[ \t]*<think>", re.MULTILINE)
# A tag that a quote follows is part of a string in the code.
_THOUGHT_END = re.compile(r"</think>(?![\"'])")


def answer_of(reply: str) -> str:
    """The reply without its reasoning, and with plain newlines. Raises NoEdit if it is unfinished or too long."""
    answer = _THOUGHT_END.split(plain_newlines(reply))[-1]
    if _THOUGHT_START.search(answer):
        raise NoEdit("the reply ends inside its reasoning")
    if len(answer) > MAX_REPLY_CHARACTERS:
        raise NoEdit(f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
    return answer
