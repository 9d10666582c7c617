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

    @property
    def prefill(self) -> str:
        """A small model is far more often right about one expression than about a body of statements."""
        return OPENING + self.signature + ("\n    return" if self.expression else "")


def functions_of(source: str) -> list[Function]:
    functions = []
    for index, block in enumerate(Layout.of(source).blocks):
        tree, lines = try_python(block), lines_of(block)
        for node in tree.body if tree else ():
            if isinstance(node, ast.FunctionDef):
                returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
                signature = f"def {node.name}({ast.unparse(node.args)}){returns}:"
                body = node.body[1:] if ast.get_docstring(node) else node.body
                expression = len(body) == 1 and isinstance(body[0], ast.Return)
                span = slice(node.lineno - 1, node.end_lineno)
                functions.append(Function(node.name, signature, index, span, expression))
    return functions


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
        offset += len(line)
        if returning and not quote and brackets <= 0 and line.endswith("\n") and not line.endswith("\\\n"):
            return offset  # whatever follows a return at this depth is dead code
    return None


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
