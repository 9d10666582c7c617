"""The statements of a text, told apart by their indentation. That works for any language, and for lines of prose."""

import re
from collections.abc import Sequence
from itertools import pairwise

from skerry.evolve.code.blocks import indent_of

# A blank line, a comment, a decorator, an attribute or a return type on a line of its own belongs to what follows.
_PREFACE = re.compile(r"\s*(?:$|#\s|//|@|#\[|/\*|\*(?:/|\s|$)|template\s*<.*>$|(?:static|void|int)\b[\w *]*$)")
_CONTINUATION = re.compile(r"\s*(?:[)\]}{]|(?:else|elif|except|finally|catch|where)\b)")
_OUTDENTED = re.compile(r"\s*(?:#\w|\w+:$)")  # Directives and labels stand at the margin even inside a function.
_CONTAINER = re.compile(
    r"\s*(?:(?:pub(?:\(\w+\))?|export|default|public|private|protected|static|final|abstract|unsafe)\s+)*"
    r"(?:(?:class|impl|mod|namespace|trait|interface|struct)\b[^(=]*(?:\(.*\):)?$|(?:import|var|const) \($|"
    r"[;!]?\(function\b|module\.exports = \{$)"
)
WORD = re.compile(r"\b[^\W\d]\w*")
IMPORT = re.compile(r"\s*(?:import\b|from \S+ import\b|use\s|using\s|#\s*include\b)")

Lines = Sequence[str]


def statements(lines: Lines) -> list[Lines]:
    """Cut lines into statements, each with its body and with the blank lines and comments above it."""
    starts, margin, after_code, is_open = [0], None, 0, False
    for number, line in enumerate(lines):
        if is_open and _OUTDENTED.match(line):
            after_code = number + 1
        elif not _PREFACE.match(line):
            indent = len(indent_of(line))
            if margin is None or indent < margin or (indent == margin and not _CONTINUATION.match(line)):
                starts, margin = [*starts, after_code], indent
            after_code, is_open = number + 1, line.rstrip().endswith("{") if indent <= (margin or 0) else is_open
    return [lines[start:stop] for start, stop in pairwise([*starts, after_code, len(lines)]) if start < stop]


def first_code(statement: Lines) -> int:
    """The number of the line on which a statement's code begins."""
    return next((number for number, line in enumerate(statement) if not _PREFACE.match(line)), len(statement) - 1)


def is_container(statement: Lines) -> bool:
    """Whether a statement holds definitions that are independent of each other, as a class does."""
    return bool(_CONTAINER.match(statement[first_code(statement)]))


def filled(lines: Lines) -> list[str]:
    """The lines that are not blank."""
    return [line for line in lines if line.strip()]
