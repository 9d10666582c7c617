"""Standing in for `from __future__ import annotations`, which is legal only at the top of a file."""

import ast
import builtins

from skerry.evolve.code.editable import files_of, parsed
from skerry.evolve.code.frozen import MarkedFile

_POSTPONES = "from __future__ import annotations"


def with_postponed_annotations(file: MarkedFile, text: str, code: str) -> str:
    """The file's new text with its new annotations in quotes, if the code had that import and the text cannot."""
    if _POSTPONES not in code or _POSTPONES in text or not (python := parsed(next(files_of(text, file.name)))):
        return text
    nodes = [getattr(node, field, None) for node in ast.walk(python.tree) for field in ("annotation", "returns")]
    for node in sorted(filter(None, nodes), key=python.span, reverse=True):
        start, stop = python.span(node)
        if python.file.is_editable(start, stop) and not (
            isinstance(node, ast.Constant) or hasattr(builtins, text[start:stop])
        ):
            text = text[:start] + repr(ast.unparse(node)) + text[stop:]
    return text
