"""Finding the numeric literals of a program's editable code, and giving them other values."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal as OneOf
from typing import NamedTuple

from skerry.evolve.code.editable import File, PythonFile, files_of, number_in, parsed

_DECIMAL = r"(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+"
# Comments and strings are matched too, so that the numbers in them are passed over.
_TOKEN = re.compile(
    rf"""//.*|/\*[\s\S]*?(?:\*/|\Z)|#(?!define).*|"(?:\\.|[^"\\\n])*"|[A-Za-z_][\w.]*"""
    rf"""|(?P<real>{_DECIMAL})(?![\d.])|(?<=[=:] )(?P<integer>[1-9]\d{{0,17}})(?![\w.])|\d[\w.]*"""
)
_LEADING_SIGN = re.compile(r"[-+][ \t]*\Z")
_CONTEXT_CHARACTERS = 24


class Literal(NamedTuple):
    """A number in the source. An `either` is written as an integer, but is used where a real number may do."""

    start: int
    stop: int
    value: float
    kind: OneOf["real", "integer", "either"]
    sign: OneOf["bare", "bracketed", "operator"]  # With `operator`, the text starts with the + or - of a sum.

    def text_for(self, value: float) -> str:
        """What stands in the literal's place for this value."""
        if self.sign == "operator":
            return f"{'-' if value < 0 else '+'} {abs(value)!r}"
        return f"({value!r})" if value < 0 and self.sign == "bracketed" else repr(value)

    def context(self, source: str) -> str:
        """The code around the literal, by which it can be recognised in a relative of this program."""
        around = (source[max(0, self.start - 8 * _CONTEXT_CHARACTERS) : self.start], source[self.stop :][:200])
        before, after = (re.sub(r"[-+\d.\s]+", " ", text) for text in around)
        return f"{before[-_CONTEXT_CHARACTERS:]}|{after[:_CONTEXT_CHARACTERS]}"


@lru_cache(16)
def literals_of(source: str, main: str) -> list[Literal]:
    """The numbers that may be changed, in order. Indices and the numbers in strings and comments are left out."""
    found: list[Literal] = []
    for file in files_of(source, main):
        python = parsed(file)
        found += _python_literals(python, source) if python else _other_literals(file)
    return sorted(found)


def with_values(source: str, values: Mapping[Literal, float]) -> str:
    """The source with other values for some of its literals."""
    for literal in sorted(values, reverse=True):
        if values[literal] != literal.value:
            source = source[: literal.start] + literal.text_for(values[literal]) + source[literal.stop :]
    return source


def _python_literals(python: PythonFile, source: str) -> Iterator[Literal]:
    for node, parent in python.parents.items():
        value = number_in(node)
        if value is None or number_in(parent) is not None or not isinstance(node, ast.expr):
            continue
        power = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow)
        # Another whole exponent gives another formula, for which all the other numbers are wrong.
        if not python.is_quantity(node) or (power and isinstance(value, int)):
            continue
        start, stop = python.span(node)
        scales = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
        kind: OneOf["real", "integer", "either"]
        kind = "real" if isinstance(value, float) else "either" if scales else "integer"
        sign = _LEADING_SIGN.search(source, max(0, start - 8), start)
        if sign and _leads_a_term(python, node) and python.file.is_editable(sign.start(), stop):
            yield Literal(sign.start(), stop, -value if sign[0][0] == "-" else value, kind, "operator")
        else:
            binds_tightly = power or isinstance(parent, ast.Attribute)
            yield Literal(start, stop, value, kind, "bracketed" if binds_tightly else "bare")


def _leads_a_term(python: PythonFile, node: ast.AST) -> bool:
    """Whether the node is the coefficient of a term that is added or subtracted, as 2 is in `x - 2 * y`."""
    for outer in python.ancestors(node):
        match outer:
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div()) if left is node:
                node = outer
            case _:
                return isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Add | ast.Sub) and outer.right is node
    return False


def _other_literals(file: File) -> Iterator[Literal]:
    """Without a parser, only decimals and the integers that are assigned can be told from indices."""
    for match in _TOKEN.finditer(file.text):
        start, stop = file.start + match.start(), file.start + match.end()
        if match.lastgroup and file.is_editable(start, stop) and float(match[0]) < 1e300:
            follows_sign = file.text[match.start() - 1 : match.start()] in ("-", "+")
            sign: OneOf["bare", "bracketed"] = "bracketed" if follows_sign else "bare"
            if match["real"]:
                yield Literal(start, stop, float(match[0]), "real", sign)
            else:
                yield Literal(start, stop, int(match[0]), "integer", sign)
