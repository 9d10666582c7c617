"""Turning a model's reply, or a program that a function wrote, into a child program."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from skerry.evolve.code.blocks import Layout, MarkerError, lines_holding, split_files, with_final_newline
from skerry.evolve.code.diffs import edits_in, has_closer, has_diffs
from skerry.evolve.code.fences import Fence, fences_of, mended
from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.matching import Edit
from skerry.evolve.code.mixed import with_all_parts
from skerry.evolve.code.plain import plain_rewrite
from skerry.evolve.code.reasoning import MAX_REPLY_CHARACTERS, answer_of
from skerry.evolve.code.rewrites import apply_rewrites
from skerry.evolve.code.selection import bare_code, may_hold, rewrites_beside, rewrites_in
from skerry.evolve.code.statements import read_lines
from skerry.evolve.code.syntax import is_prose, try_python
from skerry.evolve.code.unified import is_unified, patch_in
from skerry.evolve.errors import NoEdit
from skerry.evolve.system.files import plain_newlines

__all__ = ["MAX_REPLY_CHARACTERS", "apply_reply", "apply_source"]

MAX_FENCES = 250
_MARKUP = re.compile(r"\s*+(?:<{3}(?:<| ?[A-Z]+$)|>{4}|={4}|``|.*```\w*$|@@\s|\W*+SEARCH\W*+$|</(?i:search|replace)>)")


def apply_reply(parent: str, reply: str, *, main: str = "program.py") -> str:
    """The child's source, whose frozen text is byte for byte the parent's. Raises NoEdit."""
    return _checked(parent, lambda: _edited(parent, answer_of(reply), main))


def apply_source(parent: str, source: str, *, main: str = "program.py") -> str:
    """The child for the plain text of a program or of its block, under the rules for a rewrite. Raises NoEdit."""
    source = with_final_newline(plain_newlines(source.removeprefix("\ufeff")))
    if not source.strip():
        raise NoEdit("the program is empty")
    with suppress(NoEdit):
        return _checked(parent, lambda: source)
    return _checked(parent, lambda: _rewritten_as(parent, source, main, partial=False))


def _edited(parent: str, answer: str, main: str) -> str:
    fences, edits = _fences(answer, main), list[Edit]()
    if has_diffs(answer) and not any(_quotes_diffs(parent, fence) for fence in fences):
        edits, answer = edits_in(parent, answer)
        fences = fences and _fences(answer, main)
    if has_closer(answer) and not has_closer(parent) and not any(_quotes_diffs(parent, fence) for fence in fences):
        raise NoEdit("a >>>>>>> REPLACE line has no <<<<<<< SEARCH line above it; check the markers")
    if len(fences) > MAX_FENCES:
        raise NoEdit(f"the reply has more than {MAX_FENCES} fences")
    patch = patch_in(answer, fences, split_files(parent, main))
    others = [fence for fence in fences if not is_unified(fence)]
    if edits or patch.hunks:
        child = with_all_parts(parent, edits, patch, [fence for fence in others if fence.code.strip()], main)
        written = [each.replacement for each in (*edits, *patch.hunks)] + [fence.code for fence in others]
        return _without_markup(parent, child, "".join(written), main)
    child = (
        _rewritten(parent, others, patch.added, main)
        if fences or patch.added
        else _rewritten_as(parent, bare_code(parent, answer, main), main)
    )
    return _without_markup(parent, child, child, main)


def _rewritten(parent: str, fences: Sequence[Fence], added: dict[str, str], main: str) -> str:
    if added:
        added = added if "### FILE: " in parent else {main: "".join(added.values())}
        return apply_rewrites(parent, rewrites_beside(parent, fences, main) | added, main)
    code = [fence.code for fence in fences if may_hold(fence, main)]
    child = plain_rewrite(parent, code[0], main) if len(code) == 1 else None
    return child or apply_rewrites(parent, rewrites_in(parent, fences, main), main)


def _fences(answer: str, main: str) -> list[Fence]:
    if not lines_holding(answer, "```", "~~~"):
        return []
    answer = answer if is_prose(main) else mended(answer)
    return list(islice(fences_of(answer, python=main.endswith(".py")), MAX_FENCES + 1))


def _without_markup(parent: str, child: str, written: str, main: str) -> str:
    """Raises NoEdit if a marker of a reply, too mangled to be read as one, has become a line of code."""
    lines = lines_holding(written, "<<<", ">>>", "====", "``", "@@", "SEARCH", "</")
    if marks := {line for _, line in lines if _MARKUP.match(line) and line not in parent}:
        for name, text in split_files(child, main).items():
            for line in read_lines(text, name):
                is_markup = (
                    line.code.startswith(">>>>>") and ">>>>>" not in parent
                    if is_prose(name)
                    else _MARKUP.match(line.code)
                )
                if line.text in marks and is_markup and not line.in_string:
                    raise NoEdit(f"{quoted(line.text)} is no code; check the reply's fences and SEARCH/REPLACE markers")
    return child


def _quotes_diffs(parent: str, fence: Fence) -> bool:
    """Whether a fence holds a program that contains SEARCH/REPLACE blocks, as a prompt about them does."""
    if not has_diffs(fence.code):
        return False
    opening = "\n".join(fence.code.lstrip().split("\n", 2)[:2])
    return try_python(fence.code) is not None or (has_diffs(parent) and not has_diffs(opening))


def _rewritten_as(parent: str, code: str, main: str, *, partial: bool = True) -> str:
    fence = Fence(lead="", delimiter="", info="", code=code, closed=True)
    return apply_rewrites(parent, rewrites_in(parent, [fence], main), main, partial=partial)


def _checked(parent: str, edit: Callable[[], str]) -> str:
    try:
        child = edit()
        if Layout.of(child).frame != Layout.of(parent).frame:
            raise NoEdit("the edit changes text outside the evolve block")
    except MarkerError as error:
        raise NoEdit(f"the edit breaks the markers: {error}") from None
    return child
