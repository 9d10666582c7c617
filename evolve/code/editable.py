"""The files of a program, with the place of their editable syntax in the program's whole text."""

import ast
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from skerry.evolve.code.blocks import Layout, lines_of, split_files
from skerry.evolve.code.syntax import try_python


class File(NamedTuple):
    """One file. `start` and `blocks` are offsets in the whole program."""

    name: str
    text: str
    start: int
    blocks: list[range]

    def is_editable(self, start: int, stop: int) -> bool:
        """Whether this stretch of the whole program lies inside one evolve block."""
        return any(block.start <= start and stop <= block.stop for block in self.blocks)


class PythonFile:
    """A parsed file, in which a node knows its parent and its place."""

    def __init__(self, file: File, tree: ast.Module) -> None:
        self.file, self.tree = file, tree
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._lines = lines_of(file.text)
        self._starts = list(accumulate(map(len, self._lines), initial=file.start))

    def span(self, node: ast.expr) -> tuple[int, int]:
        """Where the node starts and stops in the whole program."""
        assert node.end_lineno and node.end_col_offset is not None
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that hold this one, the nearest first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def is_quantity(self, node: ast.expr) -> bool:
        """Whether the node is editable and may be a number to compute with, unlike an index or part of a string."""
        for inner in (node, *self.ancestors(node)):
            outer = self.parents.get(inner)
            if isinstance(outer, ast.JoinedStr | ast.pattern) or inner is getattr(outer, "slice", None):
                return False
        return self.file.is_editable(*self.span(node))

    def _offset(self, line: int, column: int) -> int:
        """The parser counts columns in bytes."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode(errors="ignore"))


def files_of(source: str, main: str) -> Iterator[File]:
    """Each file of a program, in order."""
    blocks, files, position = Layout.of(source).spans(), split_files(source, main), 0
    for name, text in files.items():
        if text != source:  # A header line comes before each of several files.
            position = source.index("\n", position) + 1
        yield File(name, text, position, blocks)
        position += len(text)


def parsed(file: File) -> PythonFile | None:
    """The file's syntax, if it is Python."""
    tree = try_python(file.text) if file.name.endswith(".py") else None
    return PythonFile(file, tree) if tree else None


def number_in(node: ast.AST) -> float | None:
    """The value of a numeric literal, with its minus sign if it has one."""
    match node:
        case ast.Constant(value=int(value) | float(value)) if not isinstance(value, bool) and abs(value) < 1e300:
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            return None if (magnitude := number_in(operand)) is None else -magnitude
    return None
