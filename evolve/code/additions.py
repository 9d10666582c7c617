"""Moving the imports and definitions that an edit put in the frozen text into an evolve block."""

import ast
import re
from collections.abc import Sequence

from skerry.evolve.code.blocks import with_final_newline
from skerry.evolve.code.frozen import FrozenCode, MarkedFile, quoted, read_file
from skerry.evolve.code.ordering import needed_at_once
from skerry.evolve.code.statements import (
    Line,
    Statement,
    definition_of,
    imports_end,
    indented,
    margin_of,
    read_lines,
    statements_of,
    text_of,
)
from skerry.evolve.code.syntax import try_python
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.errors import NoEdit

_FUTURE = "from __future__ "
_NESTS_FUNCTIONS = ("rust", "javascript", "typescript")


def with_additions(
    file: MarkedFile, frozen: FrozenCode, blocks: Sequence[str], additions: Sequence[Sequence[Statement]]
) -> list[str]:
    """The new blocks with the additions moved in. `additions` has one list for each frozen part of the file."""
    if not any(additions):
        return list(blocks)
    above: list[list[Statement]] = [[] for _ in blocks]
    below: list[list[Statement]] = [[] for _ in blocks]
    outermost = [block for block in range(len(blocks)) if not file.headers(block)]
    names = {name for part in additions for each in part for name in each.names}
    users = [block for block, text in enumerate(blocks) if not names.isdisjoint(re.findall(r"\w+", text))]
    for part, statements in enumerate(additions):
        later = [block for block in outermost if block >= part]
        for statement in statements:
            if not outermost or (statement.kind != "import" and statement.lines[0].level > (0, 0)):
                # One function cannot see what another defines, so each block that needs the additions gets them.
                for block in users or [0]:
                    above[block].append(statement)
            elif statement.kind == "import" or later:
                above[outermost[0] if statement.kind == "import" else later[0]].append(statement)
            else:
                below[outermost[-1]].append(statement)
    blocks = [_nested_in_methods(file, block, text, above[block]) for block, text in enumerate(blocks)]
    return [
        _prepended(_placed(file, frozen, block, above[block]), text, file.name)
        + _placed(file, frozen, block, below[block])
        for block, text in enumerate(blocks)
    ]


def _nested_in_methods(file: MarkedFile, block: int, text: str, waiting: list[Statement]) -> str:
    """Rust allows no free item in an impl block, but does in a function. Those that go there leave `waiting`."""
    if not waiting or grammar_of(file.name) != "rust" or not file.headers(block):
        return text
    # Each method gets a copy, which will not do for a static.
    items = [each for each in waiting if not each.lines[0].depth and not each.form.is_method]
    if not items or any("static" in each.header.code.split() for each in items):
        return text
    if not definition_of(file.lines[file.headers(block)[-1]]).role.startswith("impl"):
        return text
    lines = read_lines(text, file.name)
    texts, copy = [line.text for line in lines], [line for each in items for line in each.lines]
    for method in (each for each in statements_of(lines) if each.kind == "function"):
        if (opening := next((n for n in range(method.start, method.stop) if "{" in lines[n].code), None)) is not None:
            if not lines[opening].code.endswith("{"):
                return text
            texts[opening] += indented(copy, margin_of(method.lines) + "    ")
    waiting[:] = [each for each in waiting if each not in items]
    return "".join(texts)


def split_class_body(file: MarkedFile, block: int, lines: Sequence[Line]) -> tuple[list[Line], list[Line]]:
    """A new block in two parts: the lines that were meant for the module, not for a class around it, and the rest."""
    if not (members := file.members(block)):
        return [], list(lines)
    statements, old = list(statements_of(lines)), list(statements_of(file.blocks[block]))
    code = "\n".join(line.code for line in [*lines, *members])
    placed = {*re.findall(r"\b(?:self|cls)\.(\w+)", code), *_globals(statements)}
    placed |= {name for each in old if each.kind != "import" for name in each.names} - _globals(old)
    bare = {name for each in statements for name in set(re.findall(r"(?<![\w.])\w+", each.code)) - each.names}
    outer: list[Line] = []
    moved: set[int] = set()
    for each in statements:
        if (each.kind == "import" or each.names & bare) and not each.form.is_method and placed.isdisjoint(each.names):
            outer += read_lines(with_final_newline(indented(each.lines, "")), file.name)
            moved.update(range(each.start, each.stop))
    return outer, [line for number, line in enumerate(lines) if number not in moved]


def _globals(statements: Sequence[Statement]) -> set[str]:
    return {name for each in statements if each.lines[0].code.startswith("global ") for name in each.names}


def with_needed(text: str, name: str, code: str) -> str:
    """The file with those imports and definitions of the code that it uses and lacks."""
    offered = list(statements_of(read_lines(indented(read_lines(code, name), ""), name)))
    if any(each.kind == "other" for each in offered):
        return text
    file, frozen = read_file(text, name)
    present = [*frozen.statements, *(each for block in file.blocks for each in statements_of(block))]
    bound, keys = {name for each in present for name in each.names}, {each.key for each in present}
    words = set(re.findall(r"(?<![\w.])\w+", "\n".join(line.code for block in file.blocks for line in block)))
    assigned = set(re.findall(r"(?m)^[ \t]*+(\w++) ?=", text))
    needed: list[Statement] = []
    for each in reversed(offered):
        if each.key not in keys and ((each.names - bound - assigned) & words or not each.names):
            needed.insert(0, each)
            words.update(re.findall(r"\w+", each.code))
    return file.layout.filled(with_additions(file, frozen, file.layout.blocks, [needed])) if needed else text


def is_misplaced_future(file: MarkedFile, block: int, statement: Statement) -> bool:
    """Whether the statement imports from `__future__` into a block that follows other code, which Python forbids."""
    return statement.lines[0].code.startswith(_FUTURE) and any(
        line.code and not line.code.startswith(_FUTURE) for line in file.lines[: file.spans[block].start]
    )


def _placed(file: MarkedFile, frozen: FrozenCode, block: int, statements: Sequence[Statement]) -> str:
    """The statements as they are written inside the block."""
    statements = [each for each in statements if not is_misplaced_future(file, block, each)]
    if not statements:
        return ""
    margin, headers = file.margin(block), [file.lines[number].text.strip() for number in file.headers(block)]
    for statement in statements:
        if headers and not _can_nest(file, block, statement):
            line = quoted(statement.lines[0].text)
            raise NoEdit(f"{line} is outside the evolve block, and cannot be moved inside {quoted(headers[-1])}")
        require_order(file, block, statement)
    text = "".join(_written(each, frozen, margin) for each in statements)
    names = {name for each in statements if each.lines[0].level == (0, 0) for name in each.names} - frozen.names
    if names and file.members(block):
        # Methods do not see the names of their class's body.
        return f"{margin}global {', '.join(sorted(names))}\n{text}"
    return text


def require_order(file: MarkedFile, block: int, statement: Statement) -> None:
    """Raises NoEdit if a new statement cannot work in the block, because of the frozen code before or after it."""
    span, grammar = file.spans[block], grammar_of(file.name)
    above = [each for each in file.statements if each.stop <= span.start]
    below = [each for each in file.statements if each.stop > span.stop and not span.start <= each.start < span.stop]
    late = {name for each in below for name in each.names} - {name for each in above for name in each.names}
    if needed := needed_at_once(statement, file.name) & late - statement.names:
        reason = f"it needs {min(needed)}, which is defined below the block"
    elif statement.kind == "import" and grammar in ("go", "java") and any(each.kind != "import" for each in above):
        reason = "imports must come first. Use only what the file imports already"
    else:
        return
    raise NoEdit(f"{quoted(statement.lines[0].text)} cannot be moved into the evolve block: {reason}")


def _can_nest(file: MarkedFile, block: int, statement: Statement) -> bool:
    if not (grammar := grammar_of(file.name)):
        in_brackets = file.lines[file.spans[block].start].depth > 0
        return not in_brackets and not statement.key.endswith("import*")
    header = file.lines[file.headers(block)[-1]]
    if statement.kind == "import" and grammar not in ("rust", "c", "cpp"):
        return False
    if not definition_of(header).is_class:
        return statement.kind != "function" or grammar in _NESTS_FUNCTIONS
    if re.search(r"\b(?:namespace|mod)\b", header.code):
        return not statement.code.startswith("#include")
    return statement.form.is_method or statement.lines[0].depth > 0 or grammar == "java"


def _written(statement: Statement, frozen: FrozenCode, margin: str) -> str:
    """The statement at the margin. An import loses the names that the frozen text imports already."""
    tree = try_python(text_of(statement.lines).lstrip()) if statement.names & frozen.names else None
    if tree and isinstance(node := tree.body[0], ast.Import | ast.ImportFrom):
        # Imported again inside a function, such a name would be unbound in the lines above.
        node.names = [alias for alias in node.names if (alias.asname or alias.name) not in frozen.names]
        return f"{margin}{ast.unparse(node)}\n" if node.names else ""
    return with_final_newline(indented(statement.lines, margin))


def _prepended(text: str, block: str, filename: str) -> str:
    """The block with the text at its start, but after the imports that the text may need."""
    lines = read_lines(block, filename) if text else []
    start = imports_end(lines) if text and not text.lstrip().startswith(_FUTURE) else 0
    return text_of(lines[:start]) + text + block[len(text_of(lines[:start])) :]
