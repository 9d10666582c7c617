"""Lines and statements of code that need not parse, read from its brackets and its indentation."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from skerry.evolve.code.blocks import TRIPLE_QUOTES, indent_of, lines_of
from skerry.evolve.code.syntax import is_c_like, is_prose, try_python

Kind = Literal["import", "function", "value", "other"]

_DOUBLE, _SINGLE = r'"(?:\\.|[^"\\\n])*+"', r"'(?:\\.|[^'\\\n])*+'"
_TRIPLE = r'''"""(?:\\.|"(?!"")|[^"\\])*+(?:""")?''' + r"""|'''(?:\\.|'(?!'')|[^'\\])*+(?:''')?"""
_DOCSTRING = rf"^[ \t]*+[rR]?(?>{_TRIPLE})(?=[ \t]*+(?:#|$))"
_SLASHES = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_HASH_TOKEN = re.compile(rf"\\.|(?P<comment>#[^\n]*|{_DOCSTRING})|{_TRIPLE}|{_DOUBLE}|{_SINGLE}", re.S | re.M)
_C_TOKEN = re.compile(rf"\\.|(?P<comment>{_SLASHES})|{_DOUBLE}|{_SINGLE}|`[^`]*+`", re.S)
_RUST_TOKEN = re.compile(rf"\\.|(?P<comment>{_SLASHES})|{_DOUBLE}|'\\?.'", re.S)  # A lifetime opens no string.
_PROSE_TOKEN = re.compile(r"(?P<comment><!--.*?(?:-->|\Z))", re.S)
# Inside a string, spaces count and brackets do not. Both are swapped for control characters.
_MASK = str.maketrans(dict(zip(" ()[]{}=\n", [*"\x01\x02\x03\x04\x05\x06\x07\x08", "\x00\n"], strict=True)))

_IMPORT = re.compile(r"(?:import|using|use|extern crate) |from \S+ import\b|# ?include\b")
_PREFIX = re.compile(r"@|#\[|template ?<.*>$")
_CLAUSE = re.compile(r"\{|(?:else|elif|except|finally|catch|where|end)\b")
_CONTROL = re.compile(r"(?:if|elif|else|for|while|do|try|with|switch|match|case|return|new|await|assert|lambda)\b")
_KEYWORD = re.compile(r"(?:\w++ ){0,3}?(?:def|class|fn|func|function|interface|trait) (?:\([^()]*+\) )?(\w+)")
_ASSIGNMENT = re.compile(r"(\w++(?:, ?\w++)*+) ?(?::[^=]++)?=(?!=)|(?:# ?define|global) (\w+(?:, \w+)*+)")
_DECLARATION = re.compile(r"(?:(?:[\w:<>,]++[ *&]++)+?)(\w++(?:::\w++)*+) ?(?:\[[^\]]*+\] ?)*+([(={;]|:(?!:)|$)")


class Line(NamedTuple):
    """A line of source, and what is left of it without comments and docstrings."""

    text: str
    code: str
    depth: int  # The number of brackets and strings that are open at its start.
    in_string: bool

    @property
    def key(self) -> str:
        """The code without its spacing, for comparison."""
        return self.code.replace(" ", "")

    @property
    def level(self) -> tuple[int, int]:
        """How deeply the line is nested, by brackets first and then by indentation."""
        return self.depth, len(indent_of(self.text))


class Statement(NamedTuple):
    """A statement with all that is nested in it. A class counts as a function."""

    start: int
    lines: Sequence[Line]
    kind: Kind
    names: frozenset[str]

    @property
    def stop(self) -> int:
        """The number of the line after its last."""
        return self.start + len(self.lines)

    @property
    def key(self) -> str:
        """The code without its spacing and line breaks, for comparison."""
        return "".join(line.key for line in self.lines)

    @property
    def code(self) -> str:
        """The code without its comments and docstrings."""
        return "\n".join(line.code for line in self.lines)

    @property
    def head(self) -> str:
        """The first line as far as its first parenthesis, which a changed copy is likely to share."""
        return self.lines[0].key.partition("(")[0]


def read_lines(text: str, filename: str) -> list[Line]:
    """The lines of a text, read by the rules of its file's language."""
    prose = is_prose(filename)
    token = _RUST_TOKEN if filename.endswith(".rs") else _C_TOKEN if is_c_like(filename) else _HASH_TOKEN
    masked = (_PROSE_TOKEN if prose else token).sub(_masked, text).split("\n")
    lines, depth, previous = [], 0, ""
    for line, code in zip(lines_of(text), masked, strict=False):
        continued = previous.endswith(("\x00", "\\"))
        lines.append(Line(line, " ".join(code.split()), depth + continued, previous.endswith("\x00")))
        if not prose:
            depth = max(0, depth + sum(map(code.count, "([{")) - sum(map(code.count, ")]}")))
            previous = code
    return lines


def _masked(token: re.Match[str]) -> str:
    if token["comment"] is not None:
        return "\n" * token[0].count("\n")
    return token[0] if token[0].startswith("\\") else token[0].replace("'", '"').translate(_MASK)


def text_of(lines: Sequence[Line]) -> str:
    """The source that the lines were read from."""
    return "".join(line.text for line in lines)


def margin_of(lines: Sequence[Line]) -> str:
    """The indentation of the first line of code."""
    return next((indent_of(line.text) for line in lines if line.code), "")


def indented(lines: Sequence[Line], margin: str) -> str:
    """The lines, moved together so that their code starts at the margin. Strings keep their contents."""
    given = margin_of(lines)
    return "".join(
        margin + line.text.removeprefix(given)
        if line.text.strip() and not line.in_string and line.text.startswith(given)
        else line.text
        for line in lines
    )


def statements_of(lines: Sequence[Line]) -> Iterator[Statement]:
    """The outermost statements, in order."""
    stop = 0
    for number, line in enumerate(lines):
        if number >= stop and line.code:
            yield (statement := statement_at(lines, number))
            stop = statement.stop


def statement_at(lines: Sequence[Line], start: int) -> Statement:
    """The statement that begins on a line. It ends with its last line of code."""
    first = head = lines[start]
    last, has_body = start, False
    for number in range(start + 1, len(lines)):
        if not (line := lines[number]).code:
            continue
        has_body = has_body or lines[last].code.endswith((":", "=", "=>")) or head.code.startswith("function ")
        if line.level == first.level and _PREFIX.match(head.code):
            head = line
        elif not (
            line.depth > first.depth
            or (line.level > first.level and (has_body or line.code[0] in ".?:<+|&"))
            or (line.level == first.level and _CLAUSE.match(line.code) and not _ASSIGNMENT.match(line.code))
        ):
            break
        last = number
    own = lines[start : last + 1]
    is_optional_import = first.code == "try:" and len(own) > 1 and _IMPORT.match(own[1].code)
    if _IMPORT.match(first.code) or is_optional_import:
        return Statement(start, own, "import", frozenset(import_origins(own)))
    if first.code.startswith("typedef "):
        name = re.search(r"\(\*(\w+)\)[^}]*$|(\w+)(?:\[\w*\])* ?;$", own[-1].code[-300:])
        return Statement(start, own, "value", frozenset([name[1] or name[2]] if name else []))
    return Statement(start, own, *definition_of(head))


def body_of(lines: Sequence[Line], header: int) -> range:
    """The line numbers of the body of the Python statement that begins on a line."""
    stop = statement_at(lines, header).stop
    return range(next((number for number in range(header + 1, stop) if not lines[number].depth), stop), stop)


def docstring_end(lines: Sequence[Line]) -> int:
    """The number of the line after a docstring that precedes all code, or else 0."""
    first_code = next((number for number, line in enumerate(lines) if line.code), len(lines))
    return max((n + 1 for n in range(first_code) if lines[n].text.rstrip().endswith(TRIPLE_QUOTES)), default=0)


def imports_end(lines: Sequence[Line]) -> int:
    """The number of the line after the docstring and the imports with which the lines begin."""
    imports = takewhile(lambda each: each.kind == "import", statements_of(lines))
    return max((each.stop for each in imports), default=docstring_end(lines))


def definition_of(line: Line) -> tuple[Kind, frozenset[str]]:
    """What kind of thing a line starts to define, and under which names."""
    code = line.code[:300]
    if _CONTROL.match(code) or _IMPORT.match(code):
        return "other", frozenset()
    if match := _KEYWORD.match(code):
        return "function", frozenset([match[1]])
    if match := _ASSIGNMENT.match(code):
        return "value", frozenset(re.findall(r"\w+", match[1] or match[2]))
    if match := _DECLARATION.match(code):
        return "function" if match[2] == "(" else "value", frozenset([match[1]])
    return "other", frozenset()


def import_origins(lines: Sequence[Line]) -> dict[str, str]:
    """The names that a Python import binds, each with the dotted name of what it stands for."""
    tree = try_python(text_of(lines).lstrip())
    match tree.body if tree else []:
        case [ast.Import(names=names)] | [ast.Try(body=[ast.Import(names=names), *_])]:
            roots = [(alias, alias.name.partition(".")[0]) for alias in names]
            return {alias.asname or root: alias.name if alias.asname else root for alias, root in roots}
        case [ast.ImportFrom() as node] | [ast.Try(body=[ast.ImportFrom() as node, *_])]:
            names = [alias for alias in node.names if alias.name != "*"]
            return {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in names}
    return {}
