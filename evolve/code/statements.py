"""Lines and statements of code that need not parse. Tree-sitter reads the languages that it has a grammar for.

A reply in Python is often a fragment that `ast` refuses, so Python is read by its brackets and its indentation.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

from skerry.evolve.code.blocks import TRIPLE_QUOTES, indent_of, lines_of
from skerry.evolve.code.forms import PLAIN, Form, forms_in
from skerry.evolve.code.syntax import is_prose, try_python
from skerry.evolve.code.trees import grammar_of, with_literals

_DOUBLE, _SINGLE = r'"(?:\\.|[^"\\\n])*+"', r"'(?:\\.|[^'\\\n])*+'"
_TRIPLE = r'''"""(?:\\.|"(?!"")|[^"\\])*+(?:""")?''' + r"""|'''(?:\\.|'(?!'')|[^'\\])*+(?:''')?"""
_DOCSTRING = rf"^[ \t]*+[rR]?(?>{_TRIPLE})(?=[ \t]*+(?:#|$))"
_HASH_TOKEN = re.compile(rf"\\.|(?P<comment>#[^\n]*|{_DOCSTRING})|{_TRIPLE}|{_DOUBLE}|{_SINGLE}", re.S | re.M)
_PROSE_TOKEN = re.compile(r"(?P<comment><!--.*?(?:-->|\Z))", re.S)
# Inside a string, spaces count and brackets do not. Both are swapped for control characters.
_MASK = str.maketrans(dict(zip(" ()[]{}=\n", [*"\x01\x02\x03\x04\x05\x06\x07\x08", "\x00\n"], strict=True)))

_IMPORT = re.compile(r"import |from \S+ import\b")
_CLAUSE = re.compile(r"(?:else|elif|except|finally|end)\b")
_KEYWORD = re.compile(r"(?:\w++ )??(?:def|class|func|function) (\w+)")
_ASSIGNMENT = re.compile(
    r"(?!(?:else|try|finally|lambda)\b)(\w++(?:, ?\w++)*+) ?(?::[^=]++$|(?::[^=]++)?=(?!=))|global (.*)"
)
_ROLE = re.compile(r"@(?:[\w.]+\.)?(overload|setter|deleter|register.*)$")
_METHOD = re.compile(r"@(?:static|class)method\b|(?:async )?def \w+\(\s*+self\b|def __\w+\(cls\b")
_OUTDENTED = re.compile(r"# ?(?:if|else|endif|include|define|pragma)|(?:public|private|protected) ?:")
_WORD = re.compile(r"\w+")


class Line(NamedTuple):
    """A line of source, and what is left of it without comments and docstrings."""

    text: str
    code: str
    depth: int  # The number of brackets and strings that are open at its start.
    in_string: bool
    form: Form | None = None  # That of the statement which begins here, in a language that tree-sitter reads.

    @property
    def key(self) -> str:
        """The code without its spacing, for comparison."""
        return self.code.replace(" ", "")

    @property
    def level(self) -> tuple[int, int]:
        """How deeply the line is nested, by brackets first and then by indentation."""
        return self.depth, len(indent_of(self.text))


class Statement:
    """A statement with all that is nested in it. Two are equal only if they are the same object."""

    def __init__(self, start: int, lines: Sequence[Line], form: Form, lead: Sequence[Line] = ()) -> None:
        self.start, self.lines, self.form = start, lines, form
        self.kind, self.names = form.kind, form.names
        self.lead = lead  # The comments and blank lines above it.

    @property
    def stop(self) -> int:
        """The number of the line after its last."""
        return self.start + len(self.lines)

    @cached_property
    def key(self) -> str:
        """The code without its spacing and line breaks, for comparison."""
        return "".join(line.key for line in self.lines)

    @cached_property
    def code(self) -> str:
        """The code without its comments and docstrings."""
        return "\n".join(line.code for line in self.lines)

    @property
    def head(self) -> str:
        """The first line as far as its first parenthesis, which a changed copy is likely to share."""
        return self.lines[0].key.partition("(")[0]

    @property
    def header(self) -> Line:
        """The first line after any decorators and attributes."""
        return next((line for line in self.lines if line.code and not line.code.startswith(("@", "#["))), self.lines[0])

    @cached_property
    def words(self) -> set[str]:
        """The names that it may use."""
        return set(_WORD.findall(self.code))

    @property
    def body(self) -> Sequence[Line]:
        """The lines that hold the members of a class. Other statements have none."""
        return self.lines[self.form.body.start : self.form.body.stop]

    @cached_property
    def members(self) -> list["Statement"]:
        """The statements of its body."""
        return list(statements_of(self.body))

    def around(self, body: Sequence[Line]) -> list[Line]:
        """The lines of this class with another body."""
        first, *rest = [*self.lines[: self.form.body.start], *body, *self.lines[self.form.body.stop :]]
        own = range(self.form.body.start, self.form.body.start + len(body))
        return [first._replace(form=first.form and first.form._replace(length=1 + len(rest), body=own)), *rest]


@lru_cache(16)
def read_lines(text: str, filename: str) -> list[Line]:
    """The lines of a text, read by the rules of its file's language. The list is shared, and must not be changed."""
    prose, grammar = is_prose(filename), grammar_of(filename)
    if grammar:
        masked = with_literals(text, grammar, _masked_literal).split("\n")
    else:
        masked = (_PROSE_TOKEN if prose else _HASH_TOKEN).sub(_masked, text).split("\n")
    forms, plain = (forms_in(text, grammar), PLAIN) if grammar else ({}, None)
    lines, depth, previous = list[Line](), 0, ""
    for line, code in zip(lines_of(text), masked, strict=False):
        continued, form = previous.endswith(("\x00", "\\")), forms.get(len(lines), plain)
        lines.append(Line(line, " ".join(code.split()), depth + continued, previous.endswith("\x00"), form))
        if not prose:
            depth = max(0, depth + sum(map(code.count, "([{")) - sum(map(code.count, ")]}")))
            previous = code
    return lines


@lru_cache(16)
def read_statements(text: str, filename: str) -> list[Statement]:
    """The outermost statements of a text. The list is shared, and must not be changed."""
    return list(statements_of(read_lines(text, filename)))


def _masked(token: re.Match[str]) -> str:
    if token["comment"] is not None:
        return "\n" * token[0].count("\n")
    return token[0] if token[0].startswith("\\") else _masked_literal(token[0])


def _masked_literal(text: str) -> str:
    return text.replace("'", '"').translate(_MASK)


def text_of(lines: Sequence[Line]) -> str:
    """The source that the lines were read from."""
    return "".join(line.text for line in lines)


def margin_of(lines: Sequence[Line]) -> str:
    """The indentation of the first line of code. That of a C directive or an access label counts last."""
    code = (line for line in lines if line.code)
    first = next(code, None)
    if first and first.form and _OUTDENTED.match(first.code):
        first = next((line for line in code if not (line.in_string or _OUTDENTED.match(line.code))), first)
    return indent_of(first.text) if first else ""


def indented(lines: Sequence[Line], margin: str) -> str:
    """The text of the lines, with their code at the margin."""
    return text_of(moved(lines, margin))


def moved(lines: Sequence[Line], margin: str) -> list[Line]:
    """The lines, moved together so that their code starts at the margin. Strings keep their contents."""
    if (given := margin_of(lines)) == margin:
        return list(lines)
    return [
        line._replace(text=margin + line.text.removeprefix(given))
        if line.text.strip() and not line.in_string and line.text.startswith(given)
        else line
        for line in lines
    ]


def trimmed(lines: Sequence[Line]) -> list[Line]:
    """The lines without blank ones at either end."""
    filled = [number for number, line in enumerate(lines) if line.text.strip()]
    return list(lines[filled[0] : filled[-1] + 1]) if filled else []


def statements_of(lines: Sequence[Line]) -> Iterator[Statement]:
    """The outermost statements, in order."""
    number = stop = 0
    while number < len(lines):
        if lines[number].code:
            yield (statement := statement_at(lines, number, lines[stop:number]))
            number = stop = statement.stop
        else:
            number += 1


def defined_by(statements: Iterable[Statement]) -> set[str]:
    """The names that the statements define, other than by importing them."""
    return {name for each in statements if each.kind != "import" for name in each.names}


def nested(statements: Sequence[Statement], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Statement]]:
    """The statements and their members at any depth, each with the names of the classes around it."""
    for each in statements:
        yield path, each
        if each.form.body:
            yield from nested(each.members, (*path, *each.names))


def statement_at(lines: Sequence[Line], start: int, lead: Sequence[Line] = ()) -> Statement:
    """The statement that begins on a line. It ends with the last line of its body."""
    first = head = lines[start]
    if first.form:
        stop = start + first.form.length
        while stop < len(lines) and lines[stop].depth > first.depth:  # Macros can hide the end from the parser.
            stop += 1
        return Statement(start, lines[start:stop], first.form, lead)
    last, has_body, level, deeper = start, False, first.level, indent_of(first.text) + " "
    for number in range(start + 1, len(lines)):
        if not (line := lines[number]).code:
            continue
        if has_body and line.depth >= first.depth and line.text.startswith(deeper):  # Most lines are of this kind.
            last = number
            continue
        has_body = has_body or lines[last].code.endswith(":") or head.code.startswith("function ")
        if line.depth <= first.depth and not (has_body and line.level > level):
            if line.level == level and head.code.startswith("@"):
                head = line
            elif line.level != level or not _CLAUSE.match(line.code) or _ASSIGNMENT.match(line.code):
                break
        last = number
    own = lines[
        start : _after_comments(lines, last + 1, level[1]) if has_body or lines[last].code.endswith(":") else last + 1
    ]
    return Statement(start, own, _python_form(own, own.index(head)), lead)


def _after_comments(lines: Sequence[Line], stop: int, indent: int) -> int:
    """A comment that is indented under a statement is a part of its body."""
    for number in range(stop, len(lines)):
        text = lines[number].text
        if lines[number].code or (text.strip() and len(indent_of(text)) <= indent) or "EVOLVE-BLOCK-" in text:
            break
        stop = number + 1 if text.strip() else stop
    return stop


def _python_form(lines: Sequence[Line], head: int) -> Form:
    first = lines[0]
    if _IMPORT.match(first.code) or (first.code == "try:" and len(lines) > 1 and _IMPORT.match(lines[1].code)):
        return Form("import", frozenset(import_origins(lines)))
    form = definition_of(lines[head])
    if form.kind != "function":
        return form._replace(role="global") if first.code.startswith("global ") else form
    body = next((n for n in range(head + 1, len(lines)) if lines[n].depth <= first.depth), len(lines))
    if lines[head].code.startswith("class "):
        return form._replace(body=range(body, len(lines)), is_class=True)
    header = [*(line.code for line in lines[:head]), " ".join(line.code for line in lines[head:body])]
    role = "".join(match[1] for code in header if (match := _ROLE.match(code)))
    signature = header[-1].replace(" ", "") if role.startswith(("overload", "register")) else ""
    return form._replace(role=role, signature=signature, is_method=any(map(_METHOD.match, header)))


def docstring_end(lines: Sequence[Line]) -> int:
    """The number of the line after a docstring that precedes all code, or else 0."""
    first_code = next((number for number, line in enumerate(lines) if line.code), len(lines))
    return max((n + 1 for n in range(first_code) if lines[n].text.rstrip().endswith(TRIPLE_QUOTES)), default=0)


def imports_end(lines: Sequence[Line]) -> int:
    """The number of the line after the docstring and the imports with which the lines begin."""
    imports = takewhile(lambda each: each.kind == "import", statements_of(lines))
    return max((each.stop for each in imports), default=docstring_end(lines))


def definition_of(line: Line) -> Form:
    """What kind of thing a line starts to define, and under which names."""
    if line.form:
        return line.form
    if match := _KEYWORD.match(code := line.code[:300]):
        return Form("function", frozenset([match[1]]), is_class=code.startswith("class "))
    # An annotation alone declares a field in a class. At the left edge, it is more likely a phrase.
    if (match := _ASSIGNMENT.match(code)) and ("=" in code or indent_of(line.text) or match[2]):
        return Form("value", frozenset(_WORD.findall(match[1] or match[2])))
    return PLAIN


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
