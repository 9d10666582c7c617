"""The form of a reply, which is what is left without its layout and its constants, and the replies next to it."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from random import Random

from skerry.evolve.functions import OPENING, extends_result, slot_of
from skerry.evolve.replies.completion import reply_end
from skerry.evolve.syntax import try_python
from skerry.evolve.types import Attempt

_OPERAND = re.compile(r"[\w.]+")
_NUMBER = re.compile(r"[\d.]*\d")
_DOTTED_VALUE = re.compile(r"(?<![\w.])([^\W\d]\w*)(?:\.\w+)+\b(?![.(])")
_OPERAND_OR_OPERATOR = re.compile(r"[\w.]+|[*/%]+")
_OPERATORS = ("*", "/", "**", "//", "%")  # those that can stand within a term
_DIVISOR = re.compile(r"\s*(?<!/)/\s*[\d.]+\Z")
_DIVISORS = (2, 3, 4, 8)
_MOST_OPERANDS_VARIED = 8


def own_text(attempt: Attempt) -> str:
    """What the model added to the prefill, and the child kept."""
    text, prefill = attempt.completion.text, attempt.proposal.prompt.prefill
    return text[len(prefill) : reply_end(text, prefill)].rstrip() if prefill else text


def form_of(reply: str, prefill: str) -> str:
    """Other constants make no other form. A small model knows endless ways to spell one, and would learn them all."""
    if slot_of(prefill) and (tree := try_python(reply.strip())):
        with suppress(RecursionError, ValueError):
            reply = ast.unparse(tree)  # without needless brackets
    if extends_result(prefill) and (variables := _variables(prefill)):
        if not any(operand.partition(".")[0] in variables for operand in _OPERAND.findall(reply)):
            return "0"
        reply = _DOTTED_VALUE.sub(lambda value: value[0] if value[1] in variables else "0", reply)
    return "".join(_NUMBER.sub("0", reply).split())


def count_operands(reply: str) -> int:
    return len(_OPERAND.findall(reply))


def scaled_down(reply: str, rng: Random) -> str:
    """As a search closes in, it needs the same terms in smaller amounts."""
    return f"{_DIVISOR.sub('', reply)} / {rng.choice(_DIVISORS)}"


def variants_of(reply: str, prefill: str) -> Iterator[str]:
    """The expression with two variables swapped, with a variable for a value, or with another operator."""
    if count_operands(reply) > _MOST_OPERANDS_VARIED:
        return
    variables, tokens = _variables(prefill), list(_OPERAND_OR_OPERATOR.finditer(reply))
    for first, second in combinations([token for token in tokens if token[0] in variables], 2):
        if first[0] != second[0]:
            between = reply[first.end() : second.start()]
            yield reply[: first.start()] + second[0] + between + first[0] + reply[second.end() :]
    for token in tokens:
        is_value = token[0] in variables or _NUMBER.fullmatch(token[0])
        for other in variables if is_value else _OPERATORS if token[0] in _OPERATORS else ():
            if other != token[0]:
                yield reply[: token.start()] + other + reply[token.end() :]


@lru_cache(64)
def _variables(prefill: str) -> tuple[str, ...]:
    """The arguments and assigned names of a function whose prefill lacks only an operand."""
    tree = try_python(f"{prefill.removeprefix(OPENING)} 0")
    names = set()
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
    return tuple(sorted(names))
