"""Finding the lines of a named function, class or constant in a source file."""

import ast
import re
from collections.abc import Iterator

from skerry.evolve.code.syntax import is_c_like, parse_python
from skerry.evolve.errors import InputError, suggestion

Span = tuple[int, int]  # The first line and the one after the last, counted from 0.

_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#[^\n]*""", re.S | re.M)
_FUNCTION = re.compile(r"\b(\w+)\s*(?:<[^<>(){};]*>)?\((?:[^(){};]|\([^(){};]*\))*+\)[^(){};=]*+\{")
_ASSIGNED_FUNCTION = re.compile(r"\b(?:const|let|var) +(\w+) *= *(?:async *)?(?:function\b)? *\([^(){};]*\)[ =>]*\{")
_ANNOTATION = re.compile(r"\s*(?:#\[|@\w|template\s*<)")
_STATEMENTS = ("if", "for", "while", "switch", "catch", "match", "return", "func", "function")


def spans_of(wanted: str, text: str, filename: str) -> list[Span]:
    """Find every definition of a name. Only Python's methods are told apart by their class, as `Class.method`."""
    if filename.endswith(".py"):
        try:
            found = list(_in_python(parse_python(text, filename), ""))
        except SyntaxError as error:
            raise InputError(f"{filename} is not valid Python: {error}") from None
    elif is_c_like(filename):
        found, wanted = list(_in_braces(text)), re.split("[.:]", wanted)[-1]
    else:
        raise InputError(
            f"Names can be found only in Python and in languages with braces. Edit {filename} whole, without :{wanted}."
        )
    if spans := [span for name, span in found if name == wanted]:
        return spans
    names = [name for name, _ in found]
    methods = [name for name in names if name.endswith(f".{wanted}")]
    hint = suggestion(methods[0] if methods else wanted, names) if names else "It has no definitions."
    raise InputError(f"{filename} does not define {wanted}. {hint:.500}")


def _in_python(parent: ast.AST, prefix: str) -> Iterator[tuple[str, Span]]:
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                first = min(part.lineno for part in (node, *node.decorator_list))
                yield prefix + node.name, (first - 1, node.end_lineno or first)
                yield from _in_python(node, f"{prefix}{node.name}.") if isinstance(node, ast.ClassDef) else ()
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name, (node.lineno - 1, node.end_lineno or node.lineno)
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With():
                yield from _in_python(node, prefix)


def _in_braces(text: str) -> Iterator[tuple[str, Span]]:
    code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    lines = text.split("\n")
    for match in (*_FUNCTION.finditer(code), *_ASSIGNED_FUNCTION.finditer(code)):
        line_start = code.rfind("\n", 0, match.start()) + 1
        before = re.findall(r"[\w.]+|\S", code[line_start : match.start()])
        if match[1] in _STATEMENTS or {"if", "while", "match", "in", "=", "new"}.intersection(before):
            continue
        # C often has a function's type on the line above its name.
        above = code[code.rfind("\n", 0, max(line_start - 1, 0)) + 1 : line_start]
        first, depth = code.count("\n", 0, line_start) - bool(re.fullmatch(r"\s*\w[\w\s*&]*", above)), 0
        while first and _ANNOTATION.match(lines[first - 1]):
            first -= 1
        for brace in re.compile("[{}]").finditer(code, match.end() - 1):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                yield match[1], (first, code.count("\n", 0, brace.end()) + 1)
                break
