"""The comments that open and close an evolve block."""

import re
from collections.abc import Sequence

_OWN_LINE = re.compile(
    r"[ \t]*+(?:EVOLVE-BLOCK-(START|END)\W*+$"
    r"|(?:#++|//++|/\*|<!--|\(\*|--|[!%;]++)[ \t]*+EVOLVE-BLOCK-(START|END)\b(?! (?:and|is|marks)\b|.*EVOLVE-BLOCK))"
)
_AFTER_CODE = re.compile(r"(#|//|/\*|<!--|\(\*|--|[!%;])[ \t]*+EVOLVE-BLOCK-(START|END)[ \t*/)>-]*+$")
_STRING = re.compile(r"""\\.|"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'""")
_PROSE = re.compile(r"\s*+(?!(?:import|from|return|raise|yield|package)\b)(?:[\w'.,-]++\s++){3,}+$")
_PYTHON_QUOTES = re.compile(rf"\"\"\"|'''|{_STRING.pattern}|#")
_LONG_QUOTES = re.compile(r"""\\.|\"\"\"|'''""")


def marker_of(line: str) -> str | None:
    """The marker that is alone on the line, as "START" or "END", or else None."""
    match = _OWN_LINE.match(line) if "EVOLVE-BLOCK-" in line else None
    return (match[1] or match[2]) if match else None


def markers_of(lines: Sequence[str]) -> list[str | None]:
    """The marker of each line, whether it is alone there or in a comment after code."""
    markers: list[str | None] = []
    quote, scanned = "", 0
    for number, line in enumerate(lines):
        marker = marker_of(line)
        if not marker and (comment := _after_code(line)):
            # Such markers are rare, so strings are followed only as far as one needs it.
            for earlier in lines[scanned : number + 1]:
                quote = quote_open_after(earlier, quote)
            marker, scanned = None if quote else comment[2], number + 1
        markers.append(marker)
    return markers


def code_before_marker(line: str) -> str:
    """A marker's line without the marker. It is empty if the marker was alone."""
    comment = None if marker_of(line) else _after_code(line)
    return line[: comment.start()].rstrip() + "\n" if comment else ""


def _after_code(line: str) -> re.Match[str] | None:
    comment = _AFTER_CODE.search(line) if line.count("EVOLVE-BLOCK-") == 1 else None
    if not comment or comment[1] == "<!--":
        return comment
    code = _STRING.sub("()", line[: comment.start()]).rstrip(comment[1])
    mentioned = _PROSE.match(code) or re.search(r'["`]|(?:^|\s)#\s|^\s*+(?://|/?\*\s)', code)
    return None if mentioned else comment


def quote_open_after(line: str, quote: str) -> str:
    """The triple quote that is open at the end of a line of Python, given the one open at its start."""
    position = 0
    while match := (_LONG_QUOTES if quote else _PYTHON_QUOTES).search(line, position):
        position = match.end()
        if match[0] == "#":
            break
        if match[0] == quote:
            quote = ""
        elif not quote and match[0] in ('"""', "'''"):
            quote = match[0]
    return quote
