"""The functions of a program's evolve blocks, and the openings from which a small model can go on."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from skerry.evolve.source import Layout, lines_of
from skerry.evolve.syntax import try_python

OPENING = "```python\n"
_WHOLE_SHARE = 0.5
_OPERATORS = {"+": 0.47, "-": 0.47, "*": 0.03, "/": 0.03}
_BRACKETED = re.compile(r"-?\([^()]*\)")
_COEFFICIENT = re.compile(r"^[\d.]+ \* | [*/] ([\d.]+|np\.pi)(?= [*/] |$)")


@dataclass(frozen=True, slots=True)
class Function:
    """A top-level function of an evolve block."""

    name: str
    signature: str  # up to its colon: tokenisers join the newline to the indentation after it
    block: int
    lines: slice
    expression: bool  # its body is one return statement
    body: str
    cuts: tuple[int, ...]  # offsets in the body at which a reply can take over, in order
    result: int | None  # the offset after the keyword of a final `return`
    terms: tuple[str, ...]

    def prefill(self, cut: int = 0) -> str:
        """A small model is far more often right about one expression than about a body of statements."""
        kept = self.body[:cut] or ("\n    return" if self.expression else "")
        return OPENING + self.signature + kept

    def continuation(self, rng: Random) -> str:
        """A prefill with the whole body or a part. A reply can change only the end, so a sum is shuffled.

        An expression is left with an operator open. Given the choice, a small model mostly stops or multiplies.
        """
        whole = rng.random() < _WHOLE_SHARE
        cut = self.cuts[-1] if whole else rng.choice(self.cuts)
        if self.result is None or cut <= self.result:
            return self.prefill(cut)
        (operator,) = rng.choices(list(_OPERATORS), list(_OPERATORS.values()))
        if not self.terms:
            return f"{self.prefill(cut)} {operator}"
        terms = rng.sample(self.terms, len(self.terms))
        return self.open_sum(terms if whole else _without_first(terms), operator)

    def open_sum(self, terms: Sequence[str], operator: str) -> str:
        """A prefill that returns these terms, and ends in the operator."""
        assert self.result
        first, *rest = terms
        return " ".join([self.prefill(self.result), _leading(first), *rest, operator])

    def replaced_in(self, source: str, code: str) -> str:
        layout = Layout.of(source)
        blocks = list(layout.blocks)
        lines = lines_of(blocks[self.block])
        lines[self.lines] = [code]
        blocks[self.block] = "".join(lines)
        return layout.filled(blocks)


def _leading(term: str) -> str:
    """A term as the start of a sum."""
    sign, code = term[0], term[2:]
    return code if sign == "+" else negative_of(code)


def negative_of(term: str) -> str:
    if rounds_down(term) and not _BRACKETED.fullmatch(term):
        return f"-({term})"
    return term[1:] if term.startswith("-") else f"-{term}"


def rounds_down(code: str) -> bool:
    """Whether a sign or a factor in front may change more than its scale: `-a % b` is not `-(a % b)`."""
    return "%" in code or "//" in code


def _without_first(terms: Sequence[str]) -> Sequence[str]:
    """Its multiples go with it. They often cancel in part, and then dropping any one alone only does harm."""
    first, *_ = unscaled = [_COEFFICIENT.sub("", term[2:]) for term in terms]
    return [term for term, bare in zip(terms, unscaled, strict=True) if bare != first] or terms[1:]


def extends_result(prefill: str) -> bool:
    """Whether the reply goes on from an expression that is being returned."""
    return re.search(r"\breturn \S[^\n]*\Z", prefill) is not None


def adds_term(prefill: str) -> bool:
    """Whether the reply is added to that expression, or subtracted from it."""
    return extends_result(prefill) and prefill[-1] in "+-"


def drops_terms(prefill: str, source: str) -> bool:
    """Whether the reply adds to a sum that has lost some of the terms that it has in this program."""
    opened = functions_of(closed(prefill)) if adds_term(prefill) else []
    return any(
        len(shorter.terms) <= len(whole.terms)  # its own last term stands for the reply
        for shorter in opened
        for whole in functions_of(source)
        if whole.name == shorter.name
    )


def closed(prefill: str) -> str:
    """A prefill that lacks only an operand, as code that parses."""
    return f"{prefill.removeprefix(OPENING)} 0\n"


def slot_of(prefill: str) -> str | None:
    """A name for the prefills after which the same replies fit: a function's result, or a term or factor of it."""
    signature = prefill.removeprefix(OPENING).partition("\n")[0]
    if extends_result(prefill):
        return f"{signature} {'term' if adds_term(prefill) else 'factor'}"
    return f"{signature} result" if prefill.endswith(" return") else None


def functions_of(source: str) -> list[Function]:
    functions = []
    for index, block in enumerate(Layout.of(source).blocks):
        tree = try_python(block)
        for node in tree.body if tree else ():
            if isinstance(node, ast.FunctionDef):
                functions.append(_function(node, index, lines_of(block)))
    return functions


def _function(node: ast.FunctionDef, block: int, lines: list[str]) -> Function:
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    signature = f"def {node.name}({ast.unparse(node.args)}){returns}:"
    statements = node.body[1:] if ast.get_docstring(node) else node.body
    expression = len(statements) == 1 and isinstance(statements[0], ast.Return)
    first = node.body[0].lineno - 1
    own_line = not lines[first].encode()[: node.body[0].col_offset].strip()

    def offset(line: int | None, column: int | None) -> int:
        assert line
        return 1 + sum(map(len, lines[first : line - 1])) + len(lines[line - 1].encode()[:column].decode())

    body = "\n" + "".join(lines[first : node.end_lineno])
    cuts = tuple(offset(piece.end_lineno, piece.end_col_offset) for piece in _pieces(statements)) if own_line else ()
    returns_last = cuts and isinstance(statements[-1], ast.Return) and statements[-1].value
    result = offset(statements[-1].lineno, statements[-1].col_offset) + len("return") if returns_last else None
    return Function(
        node.name,
        signature,
        block,
        slice(node.lineno - 1, node.end_lineno),
        expression,
        body,
        cuts,
        result,
        _terms(statements),
    )


def _pieces(statements: list[ast.stmt]) -> list[ast.stmt | ast.expr]:
    """The statements, with a final return split into its ever longer sums or products."""
    match statements:
        case [*earlier, ast.Return(value=ast.expr() as value)]:
            operands = [value]
            while isinstance(operands[0], ast.BinOp):
                operands.insert(0, operands[0].left)
            return [*earlier, *operands]
    return list(statements)


def _terms(statements: list[ast.stmt]) -> tuple[str, ...]:
    """The terms of a final returned sum, each with its sign, such as `- 2 * x`."""
    terms = []
    value = statements[-1].value if statements and isinstance(statements[-1], ast.Return) else None
    with suppress(RecursionError, ValueError):
        while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub):
            terms.append(_signed(value.op, value.right))
            value = value.left
        if value and terms:
            return (_signed(ast.Add(), value), *reversed(terms))
    return ()


def _signed(sign: ast.operator, value: ast.expr) -> str:
    """A minus at the start of the term joins its sign."""
    adds = isinstance(sign, ast.Add)
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
        return _signed(ast.Sub() if adds else ast.Add(), value.operand)
    term = ast.unparse(ast.BinOp(ast.Constant(0), sign, value)).removeprefix("0 ")
    return f"{'-' if adds else '+'} {term[3:]}" if term[2] == "-" and not rounds_down(term) else term
