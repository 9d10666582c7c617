"""Reading a first program from a reply, where there is no parent whose names could tell it from an example."""

from itertools import islice

from skerry.evolve.code.diffs import has_diffs
from skerry.evolve.code.fences import fences_of
from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.code.replies import MAX_FENCES, apply_reply, apply_source
from skerry.evolve.code.selection import may_hold
from skerry.evolve.code.syntax import is_prose, try_python
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.errors import NoEdit


def first_program(reply: str, *, main: str) -> str:
    """The reply's last long fence, since an example or its output is shorter, and a draft earlier. Raises NoEdit."""
    answer, is_python = answer_of(reply), main.endswith(".py")
    fences = list(islice(fences_of(answer, python=is_python), MAX_FENCES))
    if is_prose(main) and fences:
        return apply_reply("", reply, main=main)
    codes = [fence.code for fence in fences if may_hold(fence, main)]
    if not fences and (_is_bare_python(answer) if is_python else grammar_of(main) and answer.rstrip().endswith("}")):
        codes = [answer.lstrip("\n")]
    if not (codes := [code for code in codes if not has_diffs(code)]):
        raise NoEdit("the reply must hold the whole program, in one fenced block")
    if is_python:
        codes = [code for code in codes if "def " in code or "class " in code] or codes
    longest = max(map(len, codes))
    return apply_source("", next(code for code in reversed(codes) if 2 * len(code) >= longest), main=main)


def _is_bare_python(answer: str) -> bool:
    """A word or two of prose may parse as well."""
    return ("def " in answer or "=" in answer) and try_python(answer) is not None
