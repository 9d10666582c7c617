"""The replies next to a reply, which a run teaches its model to try."""

import ast
import re
from collections.abc import Iterator
from itertools import combinations
from random import Random

from skerry.evolve.code.syntax import try_python
from skerry.evolve.operators.completion.terms import negative_of, rounds_down
from skerry.rl.forms import NUMBER, POWERS, count_operands, variables_of

_MAX_OPERANDS, _MAX_MULTIPLIED = 8, 3
_OPERAND_OR_OPERATOR = re.compile(r"[\w.]+|[*/%]+")
_OPERATORS = ("*", "/", "**", "//", "%")  # those that can stand within a term
_CANCELLING = re.compile(r"(?<![\w.])(\w+) *(?://?|%) *\1(?![\w.(\[])")
_DIVISOR = re.compile(r"\s*(?<!/)/\s*[\d.]+\Z")
_DIVISORS = (2, 3, 4, 8)


def scaled_down(reply: str, rng: Random) -> str:
    """As a search closes in, it needs the same terms in smaller amounts."""
    return f"{_DIVISOR.sub('', reply)} / {rng.choice(_DIVISORS)}"


def negated(term: str) -> str:
    """A whole group follows one operator, and with the wrong one a good term only does harm."""
    code = term.lstrip()
    return term.removesuffix(code) + negative_of(code)


def functions_called(reply: str) -> set[str]:
    """Those that it gives one argument."""
    tree = try_python(reply.strip())
    return {
        ast.unparse(node.func)
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Call) and len(node.args) == 1 and isinstance(node.func, ast.Name | ast.Attribute)
    }


def variants_of(reply: str, prefill: str) -> list[str]:
    if count_operands(reply) > _MAX_OPERANDS:
        return []
    variables = variables_of(prefill)
    variants = dict.fromkeys(
        [*_simplified(reply, variables), *_edited(reply, variables), *_lengthened(reply, variables)]
    )
    return [variant for variant in variants if variant != reply and not _CANCELLING.search(variant)]


def _simplified(reply: str, variables: tuple[str, ...]) -> Iterator[str]:
    """Each call or operation by itself, and the reply with one of that part's variables in its place."""
    code = reply.lstrip()
    margin = reply.removesuffix(code)
    tree = try_python(code) if code.isascii() and "\n" not in code else None  # so that columns are offsets
    for part in ast.walk(tree) if tree else ():
        if isinstance(part, ast.Call | ast.BinOp):
            before, own, after = (
                code[: part.col_offset],
                code[part.col_offset : part.end_col_offset],
                code[part.end_col_offset :],
            )
            if used := [name for name in variables if name in _OPERAND_OR_OPERATOR.findall(own)]:
                yield margin + (f"({own})" if isinstance(getattr(part, "op", None), ast.Add | ast.Sub) else own)
                yield from (margin + before + name + after for name in used)


def _edited(reply: str, variables: tuple[str, ...]) -> Iterator[str]:
    """With two variables swapped, with a variable for a value, or with another operator or power."""
    tokens = list(_OPERAND_OR_OPERATOR.finditer(reply))
    for first, second in combinations([token for token in tokens if token[0] in variables], 2):
        between = reply[first.end() : second.start()]
        yield reply[: first.start()] + second[0] + between + first[0] + reply[second.end() :]
    for token in tokens:
        before, after = reply[: token.start()], reply[token.end() :]
        if token[0] in _OPERATORS:
            yield from (before + operator + after for operator in _OPERATORS)
        elif token[0] in variables or NUMBER.fullmatch(token[0]):
            powers = POWERS if before.rstrip().endswith("**") else ()
            yield from (before + value + after for value in (*variables, *powers))


def _lengthened(reply: str, variables: tuple[str, ...]) -> Iterator[str]:
    """A short reply times a variable, and the powers of a lone variable."""
    code = reply.lstrip()
    if count_operands(code) <= _MAX_MULTIPLIED:
        yield from (f"{reply.removesuffix(code)}{name} * {code}" for name in variables)
        if rounds_down(code):
            yield from (f"{reply} * {name}" for name in variables)
    if code in variables:
        yield from (f"{reply} ** {power}" for power in POWERS)
