"""The terms of a sum, each a sign and its code, such as `- 2 * x`."""

import ast
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from skerry.evolve.code.syntax import try_python

_BRACKETED = re.compile(r"-?\([^()]*\)")
_DIGITS = 4
_CANCELLED = 1e-9


class _Multiple(NamedTuple):
    coefficient: float
    of: ast.expr | None  # None in a constant


def terms_of(value: ast.expr | None) -> tuple[str, ...]:
    """The terms of a sum. Any other value has none."""
    terms = []
    with suppress(RecursionError, ValueError):
        while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub):
            terms.append(_signed(value.op, value.right))
            value = value.left
        if value and terms:
            return (_signed(ast.Add(), value), *reversed(terms))
    return ()


def leading(term: str) -> str:
    """A term as the start of a sum."""
    sign, code = term[0], term[2:]
    return code if sign == "+" else negative_of(code)


def negative_of(code: str) -> str:
    """Code for the negative of a term's value."""
    if rounds_down(code) and not _BRACKETED.fullmatch(code):
        return f"-({code})"
    return code[1:] if code.startswith("-") else f"-{code}"


def rounds_down(code: str) -> bool:
    """Whether a sign or a factor in front may change more than its scale: `-a % b` is not `-(a % b)`."""
    return "%" in code or "//" in code


def unscaled(term: str) -> str:
    """Its code without a sign or a coefficient, which for a constant is `1`."""
    return _split(term)[1]


def collected(terms: Sequence[str]) -> list[str]:
    """With multiples of the same code added up, so that correcting a coefficient leaves a sum no longer."""
    like: dict[str, list[str]] = {}
    for term in terms:
        like.setdefault(unscaled(term), []).append(term)
    return [term for code, multiples in like.items() for term in _added_up(multiples, code)] or list(terms)


def _added_up(multiples: list[str], code: str) -> list[str]:
    coefficients = [_split(term)[0] for term in multiples]
    total = sum(coefficients)
    if len(multiples) == 1 or not math.isfinite(total):
        return multiples
    if abs(total) <= _CANCELLED * abs(coefficients[0]):
        return []
    sign, size = "-" if total < 0 else "+", f"{abs(total):.{15 if total == round(total) else _DIGITS}g}"
    factors = [factor for factor in (code, size) if factor != "1"]
    return [f"{sign} {' * '.join(factors) or 1}"]


def _split(term: str) -> tuple[float, str]:
    """A term's coefficient, and the code that it multiplies."""
    tree, coefficient = try_python(term[2:]), 1.0
    with suppress(ArithmeticError, RecursionError, ValueError):
        if tree and isinstance(statement := tree.body[0], ast.Expr):
            multiple, sign = _multiple(statement.value), ast.Sub() if term[0] == "-" else ast.Add()
            coefficient, term = multiple.coefficient, _signed(sign, multiple.of or ast.Constant(1))
    return -coefficient if term[0] == "-" else coefficient, term[2:]


def _multiple(node: ast.expr) -> _Multiple:
    match node:
        case ast.Constant(value=int() | float() as number):
            return _Multiple(float(number), None)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            coefficient, of = _multiple(operand)
            return _Multiple(-coefficient, of)
        case ast.BinOp(op=ast.Mult() | ast.Div() as operator):
            left, right = _multiple(node.left), _multiple(node.right)
            divides = isinstance(operator, ast.Div)
            coefficient = left.coefficient / right.coefficient if divides else left.coefficient * right.coefficient
            if right.of and (left.of or divides):
                return _Multiple(coefficient, ast.BinOp(left.of or ast.Constant(1), operator, right.of))
            return _Multiple(coefficient, left.of or right.of)
    return _Multiple(1, node)


def _signed(sign: ast.operator, value: ast.expr) -> str:
    """A minus at the start of the term joins its sign."""
    adds = isinstance(sign, ast.Add)
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
        return _signed(ast.Sub() if adds else ast.Add(), value.operand)
    term = ast.unparse(ast.BinOp(ast.Constant(0), sign, value)).removeprefix("0 ")
    return f"{'-' if adds else '+'} {term[3:]}" if term[2] == "-" and not rounds_down(term) else term
