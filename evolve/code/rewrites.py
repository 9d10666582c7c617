"""Fenced rewrites: the evolve block alone, or with any part of its frame repeated around it."""

import ast
import re
import textwrap

from skerry.evolve.code.blocks import Layout, indent_of, join_files, lines_of, marker_of, split_files, without_markers
from skerry.evolve.code.fences import code_blocks
from skerry.evolve.code.syntax import bound_names, language_of, try_python
from skerry.evolve.errors import NoEdit

_FRAME_CHANGED = "the rewrite changes text outside the evolve block"
_NOT_CODE = {"text", "txt", "output", "console", "bash", "sh", "shell", "json", "diff", "math", "latex"}
_DEFINITION = re.compile(r"^[ \t]*(?:def|class|fn|func|function) +(\w+)", re.MULTILINE)


def apply_rewrite(parent: str, reply: str, main: str) -> str:
    return apply_code(parent, _answer_code(parent, reply, language_of(main)), main)


def apply_code(parent: str, text: str, main: str) -> str:
    files = split_files(parent, main)
    for name, code in split_files(text, main).items():
        if name not in files:
            raise NoEdit(f"the program has no file {name}")
        layout = Layout.of(files[name])
        files[name] = layout.filled(_new_blocks(layout, code, python=name.endswith(".py")))
    return join_files(files)


def _answer_code(parent: str, reply: str, language: str) -> str:
    """The last fenced block that looks like the program, and not like its output or a usage example."""
    blocks = [
        code
        for label, code in code_blocks(reply, python=language == "python")
        if code.strip() and (label == language or label not in _NOT_CODE)
    ]
    names = set(_DEFINITION.findall("".join(Layout.of(parent).blocks)))
    if not blocks and names & set(_DEFINITION.findall(reply)) and try_python(reply):
        return reply
    if not blocks:
        raise NoEdit("the reply has neither a fenced program nor a SEARCH/REPLACE block")
    defining = [code for code in blocks if names & set(_DEFINITION.findall(code))]
    return (defining or blocks)[-1]


def _new_blocks(layout: Layout, code: str, *, python: bool) -> list[str]:
    if not any(layout.frame):
        return [without_markers(code)]
    markers = [marker for line in lines_of(code) if (marker := marker_of(line))]
    if len(markers) == 2 * len(layout.blocks):
        given = Layout.of(code)
        for repeated, frozen in zip(given.frame, layout.frame, strict=True):
            _require_unchanged(repeated, frozen, python=python)
        blocks = list(given.blocks)
    elif len(layout.blocks) == 1 and len(markers) < 2:
        blocks = [_block_between(layout, code, python=python)]
    else:
        raise NoEdit(f"the rewrite must keep the markers of all {len(layout.blocks)} evolve blocks")
    if not any(block.strip() for block in blocks):
        raise NoEdit("the rewrite leaves the evolve block empty")
    return [_indented_like(new, old) for new, old in zip(blocks, layout.blocks, strict=True)]


def _block_between(layout: Layout, code: str, *, python: bool) -> str:
    """The block within code that lacks one marker or both."""
    (before, after), (old,) = layout.frame, layout.blocks
    lines = lines_of(code)
    for number, line in enumerate(lines):
        if marker_of(line) == "START":
            _require_unchanged("".join(lines[:number]), before, python=python)
            lines = lines[number + 1 :]
        elif marker_of(line) == "END":
            _require_unchanged("".join(lines[number:]), after, python=python)
            lines = lines[:number]
    lines = _without_leading(lines, lines_of(before), python=python)
    # A frame that ends in a lone brace must not take the brace that closes the block's own last loop.
    block = "".join(lines)
    if python or block.count("}") > block.count("{") or _distinctive(after):
        block = "".join(_without_leading(lines[::-1], lines_of(after)[::-1], python=python)[::-1])
    if python and (frame := try_python(before + after)) and (tree := try_python(block)):
        return _without_frozen_statements(block, tree, frame, old)
    frozen = _distinctive(before + after) - _distinctive(old)
    if frozen and 2 * len(frozen & _distinctive(block)) >= len(frozen):
        raise NoEdit(_FRAME_CHANGED)
    return block


def _without_leading(lines: list[str], frozen: list[str], *, python: bool) -> list[str]:
    """The lines after a full repeat of `frozen`, or all of them if they do not start with one."""
    wanted = [code for line in frozen if (code := _code_of(line, python))]
    numbers = [number for number, line in enumerate(lines) if _code_of(line, python)][: len(wanted)]
    if wanted and [_code_of(lines[number], python) for number in numbers] == wanted:
        return lines[numbers[-1] + 1 :]
    return lines


def _without_frozen_statements(block: str, tree: ast.Module, frame: ast.Module, old: str) -> str:
    lines, own = lines_of(block), try_python(old)
    own_names = {name for statement in (own.body if own else ()) for name in bound_names(statement)}
    frozen_names = {name for statement in frame.body for name in bound_names(statement)} - own_names
    for statement in reversed(tree.body):
        if any(_same(statement, frozen) for frozen in frame.body):
            first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
            if not any(other is not statement and _overlap(other, statement) for other in tree.body):
                del lines[first - 1 : statement.end_lineno]
        elif bound_names(statement) & frozen_names:
            raise NoEdit(_FRAME_CHANGED)
    return block if "".join(lines) == block else "".join(lines).strip("\n") + "\n"


def _same(one: ast.stmt, other: ast.stmt) -> bool:
    try:
        return type(one) is type(other) and ast.dump(one) == ast.dump(other)
    except (RecursionError, ValueError):
        return False


def _overlap(one: ast.stmt, other: ast.stmt) -> bool:
    return one.lineno == other.end_lineno or one.end_lineno == other.lineno


def _require_unchanged(repeated: str, frozen: str, *, python: bool) -> None:
    """A rewrite may leave out lines of the frame, but not add or alter any."""
    known = {_code_of(line, python) for line in lines_of(frozen)} | {"", "..."}
    if any(_code_of(line, python) not in known for line in lines_of(repeated)):
        raise NoEdit(_FRAME_CHANGED)


def _code_of(line: str, python: bool) -> str:
    """A line without its comment and spacing, for comparison only."""
    return "" if marker_of(line) else "".join(line.partition("#" if python else "//")[0].split())


def _distinctive(text: str) -> set[str]:
    return {line.strip() for line in lines_of(without_markers(text)) if len(line.strip()) > 8}


def _indented_like(new: str, old: str) -> str:
    wanted, given = _margin(old), _margin(new)
    return new if wanted == given else textwrap.indent(textwrap.dedent(new), wanted)


def _margin(block: str) -> str:
    return next((indent_of(line) for line in lines_of(block) if line.strip()[:1] not in ("", "#")), "")
