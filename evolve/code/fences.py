"""Markdown code fences."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from skerry.evolve.code.blocks import TRIPLE_QUOTES, indent_of, lines_holding, lines_of, with_final_newline
from skerry.evolve.code.markers import quote_open_after

__all__ = ["DELIMITER", "PROSE_LABELS", "Fence", "fenced", "fences_of", "mended", "quote_open_after"]

DELIMITER = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)[ \t]*+([^`\n]*+)$")
# A delimiter at the end of a comment or in a string is a part of the code.
_GLUED_OPENER = re.compile(r"((?:\w|\*\*)[^`\"=]*+)(```[\w+]*+)")
_GLUED_CLOSER = re.compile(r"(?!\s*+[/#*])([^`]++)(```)")
PROSE_LABELS = {"", "text", "txt", "plain", "plaintext", "md", "markdown", "rst", "prompt"}
_PYTHON_LABELS = {"py", "python", "python3"}


class Fence(NamedTuple):
    """A fenced block of a reply."""

    lead: str  # The text between the previous fence and this one.
    delimiter: str
    info: str
    code: str
    closed: bool

    @property
    def label(self) -> str:
        """The language that the info string begins with, in lower case."""
        return _label(self.info)

    @property
    def caption(self) -> str:
        """The last line of text above the fence."""
        return self.lead.rstrip().rpartition("\n")[2].strip()


@lru_cache(256)
def fenced(code: str, language: str) -> str:
    """The code in a fence that nothing inside it can close."""
    fence = "`" * (1 + max(map(len, re.findall("```+", code)), default=2))
    return f"{fence}{language}\n{with_final_newline(code)}{fence}"


def mended(reply: str) -> str:
    """The reply with each delimiter that ends a sentence or a line of code moved to a line of its own."""
    lines, pieces, start, is_open = lines_holding(reply, "```"), [], 0, False
    for number, (offset, line) in enumerate(lines):
        if DELIMITER.match(line):
            is_open = not is_open
        elif glued := (_GLUED_CLOSER if is_open else _GLUED_OPENER).fullmatch(line.rstrip()):
            following = next(filter(None, (DELIMITER.match(later) for _, later in lines[number : number + 50])), None)
            is_closed_later = bool(following and not following[2].strip())
            if is_open != is_closed_later or (not is_open and glued[2].strip("`")):
                pieces += [reply[start:offset], f"{glued[1].rstrip()}\n{glued[2]}\n"]
                start, is_open = offset + len(line), not is_open
    return "".join(pieces) + reply[start:]


def fences_of(reply: str, *, python: bool) -> Iterator[Fence]:
    """The outermost fences. `python` says whether one without a label holds Python."""
    lines = [(offset, line) for offset, line in lines_holding(reply, "```", "~~~") if DELIMITER.match(line)]
    lead = 0
    for number, (offset, line) in enumerate(lines):
        if offset >= lead and (opener := DELIMITER.match(line)):
            delimiter, info, margin = opener[1], opener[2].strip(), indent_of(line)
            stop, closed = _end(reply, lines[number:], delimiter, _label(info) or ("python" if python else ""))
            code = reply[offset + len(line) : stop]
            code = "".join(each.removeprefix(margin) for each in lines_of(code)) if margin else code
            yield Fence(reply[lead:offset], delimiter, info, code, closed)
            lead = reply.find("\n", stop) + 1 or len(reply)


def _label(info: str) -> str:
    return re.split(r"[^\w+#./-]", info.lower(), maxsplit=1)[0]


def _end(reply: str, lines: Sequence[tuple[int, str]], delimiter: str, label: str) -> tuple[int, bool]:
    """The offset at which the fence that the first delimiter line opens ends, and whether it is known to be closed."""
    quote, depth, last = "", 0, len(reply)
    for (previous, _), (offset, line) in pairwise(lines):
        # A reply's only other delimiter ends the fence in any case, so the strings before it need not be read.
        if label in _PYTHON_LABELS and len(lines) > 2:
            for _, quoting in lines_holding(reply[previous:offset], *TRIPLE_QUOTES):
                quote = quote_open_after(quoting, quote)
        match = DELIMITER.match(line)
        is_context = label in ("diff", "patch") and indent_of(line) > indent_of(lines[0][1])
        if match and match[1].startswith(delimiter) and not is_context:
            if match[2].strip():
                depth += label in PROSE_LABELS
            elif not quote and not depth:
                return offset, True
            else:
                depth, last = max(depth - 1, 0), offset
    # A string that is never closed must not take the closing fence with it.
    return last if quote else len(reply), False
