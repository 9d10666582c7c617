"""Markdown code fences."""

import re
from collections.abc import Iterator

from skerry.evolve.code.blocks import indent_of, lines_of, with_final_newline

_OPENER = re.compile(r"(`{3,}|~{3,})[ \t]*([\w+#.-]*)[^`\n]*$")
_PYTHON_QUOTES = re.compile(r"""\\.|\"\"\"|'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#""")
_LONG_QUOTES = re.compile(r"""\\.|\"\"\"|'''""")


def fenced(code: str, language: str) -> str:
    """The code in a fence that nothing inside it can close."""
    longest = max((len(run) for run in re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{with_final_newline(code)}{fence}"


def code_blocks(reply: str, *, python: bool) -> Iterator[tuple[str, str]]:
    """The language and text of each fenced block. The last may lack its closing fence."""
    lines = iter(lines_of(reply))
    for opening in lines:
        if not (opener := _OPENER.match(opening.strip())):
            continue
        fence, language, margin = opener[1], opener[2].lower(), indent_of(opening)
        body: list[str] = []
        open_quote = ""
        for line in lines:
            if not open_quote and line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                break
            body.append(line.removeprefix(margin))
            if python and language in ("", "py", "python", "python3"):
                open_quote = quote_open_after(line, open_quote)
        yield language, "".join(body)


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
