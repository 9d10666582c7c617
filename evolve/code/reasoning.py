"""The answer that follows a model's reasoning."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skerry.evolve.code.blocks import TRIPLE_QUOTES, lines_holding
from skerry.evolve.code.fences import DELIMITER
from skerry.evolve.code.syntax import try_python
from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

MAX_REPLY_CHARACTERS = 400_000


class _Tags(NamedTuple):
    start: str
    end: str


_TAGS = [_Tags(f"<{name}>", f"</{name}>") for name in ("think", "thought", "thinking", "seed:think")]
_TAGS.append(_Tags("[THINK]", "[/THINK]"))
# A quote after a letter is an apostrophe, unless the letter is a prefix such as the f of an f-string.
_STRING = r"""\\.|(?<![\w`])[rbf]{0,2}(["'`])(?:\\.|(?!\1)[^\\])*+\1"""
_SEARCH, _REPLACE = "<<<<<", ">>>>>"
# gpt-oss writes its reasoning and its answer to separate channels. Some servers drop the markers and leave the names.
_CHANNEL, _FINAL_NAME = "<|channel|>", "assistantfinal"
_FIRST_CHANNEL = re.compile(r"\s*(<\|start\|>assistant\s*)?<\|channel\|>")
_FINAL_CHANNEL = re.compile(r"(?:\A|<\|end\|>|<\|start\|>assistant)\s*<\|channel\|>final\b.{0,80}?<\|message\|>")
_CHANNEL_END = re.compile(r"<\|(?:end|return)\|>\s*(?:\Z|<\|start\|>)")


def answer_of(reply: str) -> str:
    """The reply without its reasoning, and with plain newlines. Raises NoEdit if it is unfinished or too long."""
    answer = _final_channel(plain_newlines(reply))
    for tags in _TAGS:
        if (lines := lines_holding(answer, *tags)) and not _is_program(answer, tags, *lines[0]):
            answer = _after_reasoning(answer, tags)
    if len(answer) > MAX_REPLY_CHARACTERS:
        raise NoEdit(f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
    return answer


def finished_answer(reply: str) -> str:
    """The reply without its reasoning, or nothing where `answer_of` finds no answer."""
    try:
        return answer_of(reply)
    except NoEdit:
        return ""


def _final_channel(reply: str) -> str:
    if _FIRST_CHANNEL.match(reply):
        if not (final := _FINAL_CHANNEL.search(reply)):
            raise NoEdit("the reply ends inside its reasoning")
        start = final.end()
    elif reply.startswith("analysis") and _FINAL_NAME in reply:
        start = reply.index(_FINAL_NAME) + len(_FINAL_NAME)
    elif _CHANNEL in reply:
        # The prompt may have opened the first channel. Markers inside code are a part of the program.
        finals = (
            (offset, _FINAL_CHANNEL.search(line))
            for offset, line in _lines_outside_code(reply, _Tags(_CHANNEL, _TAGS[0].end))
        )
        start = next((offset + final.end() for offset, final in finals if final), 0)
    else:
        return reply
    if start and try_python(reply[:MAX_REPLY_CHARACTERS]) is None:
        return _CHANNEL_END.split(reply[start:], 1)[0]
    return reply


def _is_program(reply: str, tags: _Tags, offset: int, line: str) -> bool:
    """Whether the reply is bare Python, which has the first tag, on this line, in a string or a comment."""
    in_long_string = any(reply.count(quote, 0, offset) % 2 for quote in TRIPLE_QUOTES)
    before, _, after = line.partition(tags.start[1:])
    may_be = in_long_string or "#" in before or any(quote in before and quote in after for quote in "'\"")
    return may_be and try_python(reply[:MAX_REPLY_CHARACTERS]) is not None


def _after_reasoning(reply: str, tags: _Tags) -> str:
    # Reasoning that has been opened ends at its first closing tag, even if it has left a fence open.
    if reply.lstrip().startswith(tags.start):
        ends = (offset + end for offset, line in lines_holding(reply, tags.end) if (end := _tag_end(line, tags.end)))
        reply = reply[next(ends, 0) :]
    start, thinking = 0, False
    for offset, line in _lines_outside_code(reply, tags):
        if end := _tag_end(line, tags.end):
            start, thinking = offset + end, False
        thinking = thinking or line[end:].lstrip().startswith(tags.start)
    if thinking:
        raise NoEdit("the reply ends inside its reasoning")
    return reply[start:]


def _tag_end(line: str, closing: str) -> int:
    """The offset after the first closing tag that is not in quotes, or else 0."""
    before, tag, after = line.partition(closing)
    if not tag or not (any(quote in after for quote in "\"'`")):
        return len(before + tag) if tag else 0
    return next((match.end() for match in re.finditer(f"{_STRING}|({re.escape(closing)})", line) if match[2]), 0)


def _lines_outside_code(reply: str, tags: _Tags) -> Iterator[tuple[int, str]]:
    """The lines with a tag or a delimiter that are in no closed fence or SEARCH/REPLACE block, with their offsets."""
    closer, inside = "", list[tuple[int, str]]()
    for offset, line in lines_holding(reply, *tags, "```", "~~~", _SEARCH, _REPLACE):
        text = line.strip()
        fence = DELIMITER.match(text if closer else line[_tag_end(line, tags.end) :])
        if not closer:
            closer = fence[1] if fence else _REPLACE * text.startswith(_SEARCH)
            yield offset, line
        elif not text.startswith(closer):
            inside.append((offset, line))
        elif fence and fence[2]:
            # A new fence opens here, so the one before was never closed.
            yield from inside
            inside = []
        else:
            yield offset, line
            closer, inside = "", []
    yield from inside
