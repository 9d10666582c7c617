"""The edits of one expression. None changes the tree that it is given."""

import ast
from collections.abc import Callable, Iterator
from copy import copy
from functools import reduce
from random import Random
from typing import NamedTuple

from skerry.evolve.code.editable import number_in
from skerry.evolve.operators.expression.sites import ARITHMETIC, arguments_of
from skerry.evolve.operators.expression.terms import Terms

_DIGITS = 4


class Edit(NamedTuple):
    """A new expression for each value of a coefficient. If it `has_coefficient`, 0 gives the old expression."""

    at: Callable[[float], ast.expr]
    has_coefficient: bool = False


def add_term(root: ast.expr, terms: Terms) -> Edit:
    """`root + c * term`, for a random term."""
    return with_term(root, terms.term(), terms.rng)


def with_term(root: ast.expr, term: ast.expr, rng: Random) -> Edit:
    """`root + c * term`. The unit of `c` is one of the sum's own coefficients, since those may be huge or tiny."""
    unit = rng.choice([abs(coefficient) or 1 for coefficient, _ in _summands(root)] + [1])
    return Edit(lambda coefficient: _plus(root, unit * coefficient, term), has_coefficient=True)


def add_inside(root: ast.expr, terms: Terms) -> Edit:
    """`part + c * term`, for any part."""
    part, term = terms.rng.choice(_parts(root)), terms.term()
    return Edit(lambda coefficient: _replaced(root, part, _plus(part, coefficient, term)), has_coefficient=True)


def scale(root: ast.expr, terms: Terms) -> Edit:
    """`(1 + c) * part`, for a term of the sum or the argument of a function."""
    calls = [part.args[0] for part in _parts(root) if isinstance(part, ast.Call) and arguments_of(part)]
    whole = terms.rng.choice([root] * (1 + len(calls)) + calls)
    old, term = terms.rng.choice(list(_summands(whole)))
    return Edit(lambda change: _replaced(root, whole, _plus(whole, change * old, term)), has_coefficient=True)


def modulate(root: ast.expr, terms: Terms) -> Edit:
    """`root + c * term * factor`, for one of its own terms."""
    _, term = terms.rng.choice(list(_summands(root)))
    product = _times(term, terms.factor())
    return Edit(lambda coefficient: _plus(root, coefficient, product), has_coefficient=True)


def replace_part(root: ast.expr, terms: Terms) -> Edit:
    """A part gives way to a random factor, or to a function of itself."""
    part = terms.rng.choice(_parts(root))
    new = terms.factor() if terms.rng.random() < 0.5 else terms.call(part)
    return Edit(lambda _: _replaced(root, part, new))


def change_operation(root: ast.expr, terms: Terms) -> Edit:
    """Another operator or another function, on the same arguments."""
    part = terms.rng.choice([part for part in _parts(root) if arguments_of(part)] or [root])
    if isinstance(part, ast.BinOp):
        new: ast.expr = ast.BinOp(part.left, terms.rng.choice(ARITHMETIC[:-1])(), part.right)
    else:
        new = terms.call(next(iter(arguments_of(part)), part))
    return Edit(lambda _: _replaced(root, part, new))


def hoist(root: ast.expr, terms: Terms) -> Edit:
    """An operation gives way to one of its arguments."""
    part = terms.rng.choice([part for part in _parts(root) if arguments_of(part)] or [root])
    argument = terms.rng.choice(arguments_of(part) or [part])
    return Edit(lambda _: _replaced(root, part, argument))


def drop_term(root: ast.expr, terms: Terms) -> Edit:
    """The sum without one of its terms."""
    coefficient, term = terms.rng.choice(list(_summands(root)))
    return Edit(lambda _: _plus(root, -coefficient, term))


EDITS = {
    add_term: 0.5,
    add_inside: 0.05,
    scale: 0.1,
    modulate: 0.08,
    replace_part: 0.07,
    change_operation: 0.07,
    hoist: 0.05,
    drop_term: 0.08,
}


def _parts(node: ast.expr) -> list[ast.expr]:
    """The node and all that it works on, but for exponents, where most changes leave the real numbers."""
    power = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)
    return [node, *(part for argument in arguments_of(node)[: 1 if power else 2] for part in _parts(argument))]


def _replaced(node: ast.expr, old: ast.expr, new: ast.expr) -> ast.expr:
    if node is old or not arguments_of(node):
        return new if node is old else node
    changed = copy(node)
    for field, value in ast.iter_fields(node):
        if field == "args":
            setattr(changed, field, [_replaced(argument, old, new) for argument in value])
        elif field in ("left", "right", "operand"):
            setattr(changed, field, _replaced(value, old, new))
    return changed


def _summands(node: ast.expr, sign: float = 1) -> Iterator[tuple[float, ast.expr]]:
    """The terms of a sum, each apart from its coefficient."""
    match node:
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
            yield from _summands(left, sign)
            yield from _summands(right, -sign if isinstance(op, ast.Sub) else sign)
        case _:
            coefficient, term = _factored(node)
            yield sign * coefficient, term


def _factored(node: ast.expr) -> tuple[float, ast.expr]:
    if (number := number_in(node)) is not None:
        return number, ast.Constant(1)
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            coefficient, term = _factored(operand)
            return -coefficient, term
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
            coefficient, term = _factored(left)
            return coefficient, _times(term, right) if isinstance(op, ast.Mult) else ast.BinOp(term, op, right)
    return 1, node


def _plus(node: ast.expr, coefficient: float, term: ast.expr) -> ast.expr:
    """The sum with `coefficient * term` added. A term that it has already gets a new coefficient instead."""
    summands, wanted = list(_summands(node)), ast.dump(term)
    place = next((index for index, (_, other) in enumerate(summands) if ast.dump(other) == wanted), len(summands))
    old = sum(old for old, _ in summands[place : place + 1])
    summands[place : place + 1] = [(float(f"{old + coefficient:.{_DIGITS}g}"), term)]
    first, *rest = [summand for summand in summands if summand[0]] or [(0.0, ast.Constant(1))]

    def added(total: ast.expr, summand: tuple[float, ast.expr]) -> ast.expr:
        weight, term = summand
        return ast.BinOp(total, ast.Sub() if weight < 0 else ast.Add(), _weighted(abs(weight), term))

    return reduce(added, rest, _weighted(*first))


def _weighted(coefficient: float, term: ast.expr) -> ast.expr:
    if isinstance(coefficient, int) and abs(coefficient) == 1:
        return term if coefficient == 1 else ast.UnaryOp(ast.USub(), term)
    number = ast.Constant(abs(coefficient))
    return _times(ast.UnaryOp(ast.USub(), number) if coefficient < 0 else number, term)


def _times(left: ast.expr, right: ast.expr) -> ast.expr:
    """The product, grouped from the left so that it needs no brackets."""
    if isinstance(right, ast.BinOp) and isinstance(right.op, ast.Mult | ast.Div):
        return ast.BinOp(_times(left, right.left), right.op, right.right)
    if _is_one(right) or _is_one(left):
        return left if _is_one(right) else right
    return ast.BinOp(left, ast.Mult(), right)


def _is_one(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == 1
