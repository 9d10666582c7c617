"""Moving the imports and definitions that an edit put in the frozen text into an evolve block."""

import ast
import re
from collections.abc import Sequence
from itertools import takewhile

from skerry.evolve.code.blocks import with_final_newline
from skerry.evolve.code.frozen import FrozenCode, MarkedFile, quoted
from skerry.evolve.code.statements import Statement, indented, read_lines, statements_of, text_of
from skerry.evolve.code.syntax import is_c_like, try_python
from skerry.evolve.errors import NoEdit

_FUTURE = "from __future__ "
_NESTS_FUNCTIONS = (".rs", ".js", ".ts", ".swift")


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
    return [
        _prepended(_placed(file, frozen, block, above[block]), text, file.name)
        + _placed(file, frozen, block, below[block])
        for block, text in enumerate(blocks)
    ]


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
        if headers and not _can_nest(file, block, headers[-1], statement):
            line = quoted(statement.lines[0].text)
            raise NoEdit(f"{line} is outside the evolve block, and cannot be moved inside {quoted(headers[-1])}")
    text = "".join(_written(each, frozen, margin) for each in statements)
    names = {name for each in statements if each.lines[0].level == (0, 0) for name in each.names} - frozen.names
    if names and headers and headers[-1].startswith("class ") and file.name.endswith(".py"):
        # Methods do not see the names of their class's body.
        return f"{margin}global {', '.join(sorted(names))}\n{text}"
    return text


def _can_nest(file: MarkedFile, block: int, header: str, statement: Statement) -> bool:
    if not is_c_like(file.name):
        in_brackets = file.lines[file.spans[block].start].depth > 0
        return not in_brackets and not statement.key.endswith("import*")
    return statement.kind != "function" or "(" not in header or file.name.endswith(_NESTS_FUNCTIONS)


def _written(statement: Statement, frozen: FrozenCode, margin: str) -> str:
    """The statement at the margin. An import loses the names that the frozen text imports already."""
    tree = try_python(text_of(statement.lines).lstrip()) if statement.names & frozen.names else None
    if tree and isinstance(node := tree.body[0], ast.Import | ast.ImportFrom):
        # Imported again inside a function, such a name would be unbound in the lines above.
        node.names = [alias for alias in node.names if (alias.asname or alias.name) not in frozen.names]
        return f"{margin}{ast.unparse(node)}\n" if node.names else ""
    return with_final_newline(indented(statement.lines, margin))


def _prepended(text: str, block: str, filename: str) -> str:
    """The block with the text at its start, but after its imports from `__future__`."""
    if not text or _FUTURE not in block:
        return text + block
    lines = read_lines(block, filename)
    futures = takewhile(lambda each: each.lines[0].code.startswith(_FUTURE), statements_of(lines))
    start = max((each.stop for each in futures), default=0)
    return text_of(lines[:start]) + text + text_of(lines[start:])
