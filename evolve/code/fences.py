"""Markdown code fences."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skerry.evolve.code.blocks import indent_of, lines_of, with_final_newline
from skerry.evolve.code.markers import quote_open_after

__all__ = ["DELIMITER", "PROSE_LABELS", "Fence", "fenced", "fences_of", "quote_open_after"]

DELIMITER = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)[ \t]*+([^`\n]*+)$")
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


def fenced(code: str, language: str) -> str:
    """The code in a fence that nothing inside it can close."""
    longest = max((len(run) for run in re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{with_final_newline(code)}{fence}"


def fences_of(reply: str, *, python: bool) -> Iterator[Fence]:
    """The outermost fences. `python` says whether one without a label holds Python."""
    lines = lines_of(reply)
    lead = number = 0
    while number < len(lines):
        if opener := DELIMITER.match(lines[number]):
            delimiter, info, margin = opener[1], opener[2].strip(), indent_of(lines[number])
            stop, closed = _end(lines, number, delimiter, _label(info) or "python" * python)
            code = "".join(line.removeprefix(margin) for line in lines[number + 1 : stop])
            yield Fence("".join(lines[lead:number]), delimiter, info, code, closed)
            lead, number = stop + 1, stop
        number += 1


def _label(info: str) -> str:
    return re.split(r"[^\w+#./-]", info.lower(), maxsplit=1)[0]


def _end(lines: Sequence[str], start: int, delimiter: str, label: str) -> tuple[int, bool]:
    """The number of the line at which a fence ends, and whether that line is known to close it."""
    quote, depth, last = "", 0, len(lines)
    for number in range(start + 1, len(lines)):
        match = DELIMITER.match(lines[number])
        is_context = label in ("diff", "patch") and indent_of(lines[number]) > indent_of(lines[start])
        if match and match[1].startswith(delimiter) and not is_context:
            if match[2].strip():
                depth += label in PROSE_LABELS
            elif not quote and not depth:
                return number, True
            else:
                depth, last = max(depth - 1, 0), number
        if label in _PYTHON_LABELS:
            quote = quote_open_after(lines[number], quote)
    # A string that is never closed must not take the closing fence with it.
    return last if quote else len(lines), False
