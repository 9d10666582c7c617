"""Completion mode: the reply starts with a function's signature and stops where the function ends."""

import re

from skerry.evolve.code.blocks import indent_of, lines_of
from skerry.evolve.code.fences import quote_open_after
from skerry.evolve.errors import NoEdit
from skerry.evolve.operators.completion.functions import FENCE, extends_result, functions_of

_EXPRESSION_TOKEN = re.compile(r"\d[\d.]*[eE][-+]?\d*|\w[\w.]*|\S")
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*""")


def reply_end(reply: str, prefill: str) -> int | None:
    """Where a reply ends: with its function or, if it continues a returned expression, with its first term."""
    ends = function_end(reply), _term_end(reply, prefill)
    return min((end for end in ends if end is not None), default=None)


def _term_end(reply: str, prefill: str) -> int | None:
    """One term is often right where a string of them is not."""
    if not reply.startswith(prefill) or not extends_result(prefill):
        return None
    depth, after_operand = 0, False
    for token in _EXPRESSION_TOKEN.finditer(reply, len(prefill)):
        if token[0] in "+-" and after_operand and not depth:
            return token.start()
        if token[0] in ("'", '"', "if", "lambda"):
            return None
        depth += (token[0] in "([{") - (token[0] in ")]}")
        after_operand = token[0][0].isalnum() or token[0] in ")]}"
    return None


def function_end(reply: str) -> int | None:
    """Where the function that opens this reply ends, or None if it may still go on."""
    signature, *body = lines_of(reply.removeprefix(FENCE))
    offset = len(FENCE) + len(signature)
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


def apply_completion(parent: str, reply: str, prefill: str) -> str:
    """The parent with the reply's function in place of its own. Raises NoEdit."""
    code = reply[len(FENCE) : reply_end(reply, prefill)].rstrip() + "\n"
    targets = [function for function in functions_of(parent) if code.startswith(f"def {function.name}(")]
    if not targets or code.strip() == targets[-1].signature:
        raise NoEdit("the reply has no function body")
    if "EVOLVE-BLOCK" in code or "### FILE: " in code:
        raise NoEdit("the reply holds a marker or a file header")
    return targets[-1].replaced_in(parent, code)
