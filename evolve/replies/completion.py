"""Completion mode: the reply starts with a function's signature and stops where the function ends."""

import ast
import re
from dataclasses import dataclass

from skerry.evolve.replies.fences import quote_open_after
from skerry.evolve.replies.no_edit import NoEdit
from skerry.evolve.source import Layout, indent_of, lines_of
from skerry.evolve.syntax import try_python

OPENING = "```python\n"
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*""")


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

    def prefill(self, cut: int = 0) -> str:
        """A small model is far more often right about one expression than about a body of statements."""
        kept = self.body[:cut] or ("\n    return" if self.expression else "")
        return OPENING + self.signature + kept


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

    def offset(part: ast.stmt | ast.expr) -> int:
        assert part.end_lineno
        last = lines[part.end_lineno - 1].encode()[: part.end_col_offset].decode()
        return 1 + sum(map(len, lines[first : part.end_lineno - 1])) + len(last)

    body = "\n" + "".join(lines[first : node.end_lineno])
    cuts = tuple(map(offset, _pieces(statements))) if own_line else ()
    return Function(
        node.name, signature, block, slice(node.lineno - 1, node.end_lineno), expression, body, cuts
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


def function_end(reply: str) -> int | None:
    """Where the function that opens this reply ends, or None if it may still go on."""
    signature, *body = lines_of(reply.removeprefix(OPENING))
    offset = len(OPENING) + len(signature)
    margin, quote, brackets = None, "", 0
    returning = False
    for line in body:
        if line.startswith("```") and not quote:
            return offset
        if line.strip() and not quote and brackets <= 0 and not line.lstrip().startswith("#"):
            if not indent_of(line):
                return offset
            margin = margin or indent_of(line)
            returning = returning or re.match(rf"{margin}return\b", line) is not None
        was_quoted, quote = quote, quote_open_after(line, quote)
        if not was_quoted and not quote:
            code = _STRING_OR_COMMENT.sub("", line)
            brackets += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            if returning and brackets <= 0 and (comment := _comment_start(line)):
                return offset + comment
        offset += len(line)
        if returning and not quote and brackets <= 0 and line.endswith("\n") and not line.endswith("\\\n"):
            return offset  # whatever follows a return at this depth is dead code
    return None


def _comment_start(line: str) -> int | None:
    found = (match.start() for match in _STRING_OR_COMMENT.finditer(line) if match[0].startswith("#"))
    start = next(found, None)
    # Within a string that is not closed yet, a hash sign starts no comment.
    return None if start is None or re.search("[\"']", _STRING_OR_COMMENT.sub("", line[:start])) else start


def apply_completion(parent: str, reply: str) -> str:
    code = reply[len(OPENING) : function_end(reply)].rstrip() + "\n"
    targets = [function for function in functions_of(parent) if code.startswith(f"def {function.name}(")]
    if not targets or code.strip() == targets[-1].signature:
        raise NoEdit("the reply has no function body")
    target, layout = targets[-1], Layout.of(parent)
    blocks = list(layout.blocks)
    lines = lines_of(blocks[target.block])
    lines[target.lines] = [code]
    blocks[target.block] = "".join(lines)
    return layout.filled(blocks)
