"""The form of a reply, which is what is left without its layout, its constants and, for a term, its sign."""

import ast
import re
from contextlib import suppress
from functools import lru_cache

from skerry.evolve.code.syntax import try_python
from skerry.evolve.operators.completion.functions import adds_term, closed, extends_result, slot_of
from skerry.evolve.operators.completion.replies import reply_end
from skerry.evolve.types import Attempt

_OPERAND = re.compile(r"[\w.]+")
NUMBER = re.compile(r"[\d.]*\d")
POWERS = ("2", "3")  # a square and a cube differ in kind, where other constants differ in amount
_POWER_OR_NUMBER = re.compile(rf"(\*\* *(?:{'|'.join(POWERS)}))(?![\d.])|{NUMBER.pattern}")
_DOTTED_VALUE = re.compile(r"(?<![\w.])([^\W\d]\w*)(?:\.\w+)+\b(?![.(])")


def own_text(attempt: Attempt) -> str:
    """What the model added to the prefill, and the child kept."""
    text, prefill = attempt.completion.text, attempt.proposal.prompt.prefill
    return text[len(prefill) : reply_end(text, prefill)].rstrip() if prefill else text


def form_of(reply: str, prefill: str) -> str:
    """Other constants make no other form. A small model knows endless ways to spell one, and would learn them all."""
    if slot_of(prefill):
        reply = _tidied(reply)
    if adds_term(prefill) and reply.startswith("-"):
        reply = _tidied(reply.lstrip("-"))
    if extends_result(prefill) and (variables := variables_of(prefill)):
        if not variables_in(reply, prefill):
            return "0"
        reply = _DOTTED_VALUE.sub(lambda value: value[0] if value[1] in variables else "0", reply)
    return "".join(_POWER_OR_NUMBER.sub(lambda found: found[1] or "0", reply).split())


def _tidied(reply: str) -> str:
    """Without needless brackets."""
    with suppress(RecursionError, ValueError):
        if tree := try_python(reply.strip()):
            return ast.unparse(tree)
    return reply


def count_operands(reply: str) -> int:
    return len(_OPERAND.findall(reply))


def brevity(reply: str) -> float:
    """A small model's short expressions are far more often good than its long ones, which are new all the same."""
    return 0.4 ** max(0, count_operands(reply) - 2)


def variables_in(reply: str, prefill: str) -> set[str]:
    return {operand.partition(".")[0] for operand in _OPERAND.findall(reply)}.intersection(variables_of(prefill))


@lru_cache(64)
def variables_of(prefill: str) -> tuple[str, ...]:
    """The arguments and assigned names of a function whose prefill lacks only an operand."""
    tree = try_python(closed(prefill))
    names = set()
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
    return tuple(sorted(names))
