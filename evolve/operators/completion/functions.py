"""The functions of a program's evolve blocks, and the prefills from which a small model can go on."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from skerry.evolve.code.blocks import Layout, lines_of
from skerry.evolve.code.syntax import try_python
from skerry.evolve.operators.completion.terms import collected, leading, terms_of

FENCE = "```python\n"
_WHOLE_SHARE, _WHOLE_SUM_SHARE = 0.5, 0.8
_OPERATORS = {"+": 0.47, "-": 0.47, "*": 0.03, "/": 0.03}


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
        return FENCE + self.signature + kept

    def continuation(self, rng: Random) -> str:
        """A prefill with the whole body or a part. A reply can change only the end, so a sum is shuffled.

        An expression is left with an operator open. Given the choice, a small model mostly stops or multiplies.
        """
        whole = rng.random() < (_WHOLE_SUM_SHARE if self.terms else _WHOLE_SHARE)
        cut = self.cuts[-1] if whole else rng.choice(self.cuts)
        if self.result is None or cut <= self.result:
            return self.prefill(cut)
        if not self.terms:
            (operator,) = rng.choices(list(_OPERATORS), list(_OPERATORS.values()))
            return f"{self.prefill(cut)} {operator}"
        terms = collected(self.terms)
        rng.shuffle(terms)
        return self.open_sum(terms if whole else terms[1:] or terms, rng.choice("+-"))

    def open_sum(self, terms: Sequence[str], operator: str) -> str:
        """A prefill that returns these terms, and ends in the operator."""
        assert self.result
        first, *rest = terms
        return " ".join([self.prefill(self.result), leading(first), *rest, operator])

    def replaced_in(self, source: str, code: str) -> str:
        """The program with other code in this function's place."""
        layout = Layout.of(source)
        blocks = list(layout.blocks)
        lines = lines_of(blocks[self.block])
        lines[self.lines] = [code]
        blocks[self.block] = "".join(lines)
        return layout.filled(blocks)


def extends_result(prefill: str) -> bool:
    """Whether the reply goes on from an expression that is being returned."""
    return re.search(r"\breturn \S[^\n]*\Z", prefill) is not None


def closed(prefill: str) -> str:
    """A prefill that lacks only an operand, as code that parses."""
    return f"{prefill.removeprefix(FENCE)} 0\n"


def functions_of(source: str) -> list[Function]:
    """The top-level functions of the program's evolve blocks."""
    functions = []
    for index, block in enumerate(Layout.of(source).blocks):
        tree = try_python(block)
        if tree:
            for node in tree.body:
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
    returned = statements[-1].value if statements and isinstance(statements[-1], ast.Return) else None
    result = offset(statements[-1].lineno, statements[-1].col_offset) + len("return") if cuts and returned else None
    return Function(
        node.name,
        signature,
        block,
        slice(node.lineno - 1, node.end_lineno),
        expression,
        body,
        cuts,
        result,
        terms_of(returned),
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
